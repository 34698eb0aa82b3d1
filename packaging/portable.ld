/* Debian builds libcurl and Capstone with every feature. These symbols belong to features that dnprof never turns on,
 * so their code is left out of the portable program: some has no static form, and the rest is large. */

/* Kerberos: a server or proxy is offered basic authentication alone. */
GSS_C_NT_HOSTBASED_SERVICE = left_out; gss_delete_sec_context = left_out; gss_display_name = left_out;
gss_display_status = left_out; gss_import_name = left_out; gss_init_sec_context = left_out;
gss_inquire_context = left_out; gss_release_buffer = left_out; gss_release_name = left_out; gss_unwrap = left_out;
gss_wrap = left_out;

/* LDAP, RTMP and SSH: only http and https are allowed, in a redirect too. */
RTMP_Alloc = left_out; RTMP_Close = left_out; RTMP_Connect1 = left_out; RTMP_ConnectStream = left_out;
RTMP_Free = left_out; RTMP_Init = left_out; RTMP_Read = left_out; RTMP_SetBufferMS = left_out; RTMP_SetupURL = left_out;
RTMP_Write = left_out; ber_bvfree = left_out; ber_free = left_out; ber_memfree = left_out; ber_memvfree = left_out;
ber_sockbuf_add_io = left_out; ldap_abandon_ext = left_out; ldap_err2string = left_out; ldap_free_urldesc = left_out;
ldap_get_attribute_ber = left_out; ldap_get_dn_ber = left_out; ldap_get_option = left_out; ldap_init_fd = left_out;
ldap_memfree = left_out; ldap_msgfree = left_out; ldap_msgtype = left_out; ldap_parse_result = left_out;
ldap_parse_sasl_bind_result = left_out; ldap_pvt_url_scheme2proto = left_out; ldap_result = left_out;
ldap_sasl_bind = left_out; ldap_search_ext = left_out; ldap_set_option = left_out; ldap_start_tls = left_out;
ldap_unbind_ext = left_out; ldap_url_parse = left_out; libssh2_agent_connect = left_out;
libssh2_agent_disconnect = left_out; libssh2_agent_free = left_out; libssh2_agent_get_identity = left_out;
libssh2_agent_init = left_out; libssh2_agent_list_identities = left_out; libssh2_agent_userauth = left_out;
libssh2_channel_free = left_out; libssh2_channel_read_ex = left_out; libssh2_channel_send_eof = left_out;
libssh2_channel_wait_closed = left_out; libssh2_channel_wait_eof = left_out; libssh2_channel_write_ex = left_out;
libssh2_exit = left_out; libssh2_hostkey_hash = left_out; libssh2_knownhost_add = left_out;
libssh2_knownhost_checkp = left_out; libssh2_knownhost_del = left_out; libssh2_knownhost_free = left_out;
libssh2_knownhost_get = left_out; libssh2_knownhost_init = left_out; libssh2_knownhost_readfile = left_out;
libssh2_knownhost_writefile = left_out; libssh2_scp_recv2 = left_out; libssh2_scp_send64 = left_out;
libssh2_session_abstract = left_out; libssh2_session_block_directions = left_out;
libssh2_session_callback_set = left_out; libssh2_session_disconnect_ex = left_out; libssh2_session_flag = left_out;
libssh2_session_free = left_out; libssh2_session_handshake = left_out; libssh2_session_hostkey = left_out;
libssh2_session_init_ex = left_out; libssh2_session_last_errno = left_out; libssh2_session_last_error = left_out;
libssh2_session_method_pref = left_out; libssh2_session_set_blocking = left_out; libssh2_sftp_close_handle = left_out;
libssh2_sftp_init = left_out; libssh2_sftp_last_error = left_out; libssh2_sftp_mkdir_ex = left_out;
libssh2_sftp_open_ex = left_out; libssh2_sftp_read = left_out; libssh2_sftp_readdir_ex = left_out;
libssh2_sftp_rename_ex = left_out; libssh2_sftp_rmdir_ex = left_out; libssh2_sftp_seek64 = left_out;
libssh2_sftp_shutdown = left_out; libssh2_sftp_stat_ex = left_out; libssh2_sftp_statvfs = left_out;
libssh2_sftp_symlink_ex = left_out; libssh2_sftp_unlink_ex = left_out; libssh2_sftp_write = left_out;
libssh2_userauth_authenticated = left_out; libssh2_userauth_keyboard_interactive_ex = left_out;
libssh2_userauth_list = left_out; libssh2_userauth_password_ex = left_out;
libssh2_userauth_publickey_fromfile_ex = left_out; libssh2_version = left_out;

/* Public suffixes: there are no cookies. */
psl_builtin = left_out; psl_free = left_out; psl_get_version = left_out; psl_is_cookie_domain_acceptable = left_out;
psl_latest = left_out;

/* Host names that are not ASCII: see portable.c. */
idn2_free = left_out; idn2_lookup_ul = left_out;

/* Capstone's decoders for other machines than x86 and arm64. */
ARM_global_init = left_out; ARM_option = left_out; EVM_global_init = left_out; EVM_option = left_out;
M680X_global_init = left_out; M680X_option = left_out; M68K_global_init = left_out; M68K_option = left_out;
Mips_global_init = left_out; Mips_option = left_out; PPC_global_init = left_out; PPC_option = left_out;
Sparc_global_init = left_out; Sparc_option = left_out; SystemZ_global_init = left_out; SystemZ_option = left_out;
TMS320C64x_global_init = left_out; TMS320C64x_option = left_out; XCore_global_init = left_out; XCore_option = left_out;
