/* Debian's libcurl is built with every feature. These belong to the ones that userspace/support/http.c never turns on.
 * They are bound to abort(), and their libraries are left out: some have no static form, and the rest are large. */
EXTERN(abort)

/* Kerberos: a server or proxy is offered basic authentication alone. */
PROVIDE(GSS_C_NT_HOSTBASED_SERVICE = abort); PROVIDE(gss_delete_sec_context = abort); PROVIDE(gss_display_name = abort);
PROVIDE(gss_display_status = abort); PROVIDE(gss_import_name = abort); PROVIDE(gss_init_sec_context = abort);
PROVIDE(gss_inquire_context = abort); PROVIDE(gss_release_buffer = abort); PROVIDE(gss_release_name = abort);
PROVIDE(gss_unwrap = abort); PROVIDE(gss_wrap = abort);

/* LDAP, RTMP and SSH: only http and https are allowed, in a redirect too. */
PROVIDE(RTMP_Alloc = abort); PROVIDE(RTMP_Close = abort); PROVIDE(RTMP_Connect1 = abort);
PROVIDE(RTMP_ConnectStream = abort); PROVIDE(RTMP_Free = abort); PROVIDE(RTMP_Init = abort); PROVIDE(RTMP_Read = abort);
PROVIDE(RTMP_SetBufferMS = abort); PROVIDE(RTMP_SetupURL = abort); PROVIDE(RTMP_Write = abort);
PROVIDE(ber_bvfree = abort); PROVIDE(ber_free = abort); PROVIDE(ber_memfree = abort); PROVIDE(ber_memvfree = abort);
PROVIDE(ber_sockbuf_add_io = abort); PROVIDE(ldap_abandon_ext = abort); PROVIDE(ldap_err2string = abort);
PROVIDE(ldap_free_urldesc = abort); PROVIDE(ldap_get_attribute_ber = abort); PROVIDE(ldap_get_dn_ber = abort);
PROVIDE(ldap_get_option = abort); PROVIDE(ldap_init_fd = abort); PROVIDE(ldap_memfree = abort);
PROVIDE(ldap_msgfree = abort); PROVIDE(ldap_msgtype = abort); PROVIDE(ldap_parse_result = abort);
PROVIDE(ldap_parse_sasl_bind_result = abort); PROVIDE(ldap_pvt_url_scheme2proto = abort); PROVIDE(ldap_result = abort);
PROVIDE(ldap_sasl_bind = abort); PROVIDE(ldap_search_ext = abort); PROVIDE(ldap_set_option = abort);
PROVIDE(ldap_start_tls = abort); PROVIDE(ldap_unbind_ext = abort); PROVIDE(ldap_url_parse = abort);
PROVIDE(libssh2_agent_connect = abort); PROVIDE(libssh2_agent_disconnect = abort); PROVIDE(libssh2_agent_free = abort);
PROVIDE(libssh2_agent_get_identity = abort); PROVIDE(libssh2_agent_init = abort);
PROVIDE(libssh2_agent_list_identities = abort); PROVIDE(libssh2_agent_userauth = abort);
PROVIDE(libssh2_channel_free = abort); PROVIDE(libssh2_channel_read_ex = abort);
PROVIDE(libssh2_channel_send_eof = abort); PROVIDE(libssh2_channel_wait_closed = abort);
PROVIDE(libssh2_channel_wait_eof = abort); PROVIDE(libssh2_channel_write_ex = abort); PROVIDE(libssh2_exit = abort);
PROVIDE(libssh2_hostkey_hash = abort); PROVIDE(libssh2_knownhost_add = abort);
PROVIDE(libssh2_knownhost_checkp = abort); PROVIDE(libssh2_knownhost_del = abort);
PROVIDE(libssh2_knownhost_free = abort); PROVIDE(libssh2_knownhost_get = abort);
PROVIDE(libssh2_knownhost_init = abort); PROVIDE(libssh2_knownhost_readfile = abort);
PROVIDE(libssh2_knownhost_writefile = abort); PROVIDE(libssh2_scp_recv2 = abort); PROVIDE(libssh2_scp_send64 = abort);
PROVIDE(libssh2_session_abstract = abort); PROVIDE(libssh2_session_block_directions = abort);
PROVIDE(libssh2_session_callback_set = abort); PROVIDE(libssh2_session_disconnect_ex = abort);
PROVIDE(libssh2_session_flag = abort); PROVIDE(libssh2_session_free = abort);
PROVIDE(libssh2_session_handshake = abort); PROVIDE(libssh2_session_hostkey = abort);
PROVIDE(libssh2_session_init_ex = abort); PROVIDE(libssh2_session_last_errno = abort);
PROVIDE(libssh2_session_last_error = abort); PROVIDE(libssh2_session_method_pref = abort);
PROVIDE(libssh2_session_set_blocking = abort); PROVIDE(libssh2_sftp_close_handle = abort);
PROVIDE(libssh2_sftp_init = abort); PROVIDE(libssh2_sftp_last_error = abort); PROVIDE(libssh2_sftp_mkdir_ex = abort);
PROVIDE(libssh2_sftp_open_ex = abort); PROVIDE(libssh2_sftp_read = abort); PROVIDE(libssh2_sftp_readdir_ex = abort);
PROVIDE(libssh2_sftp_rename_ex = abort); PROVIDE(libssh2_sftp_rmdir_ex = abort); PROVIDE(libssh2_sftp_seek64 = abort);
PROVIDE(libssh2_sftp_shutdown = abort); PROVIDE(libssh2_sftp_stat_ex = abort); PROVIDE(libssh2_sftp_statvfs = abort);
PROVIDE(libssh2_sftp_symlink_ex = abort); PROVIDE(libssh2_sftp_unlink_ex = abort); PROVIDE(libssh2_sftp_write = abort);
PROVIDE(libssh2_userauth_authenticated = abort); PROVIDE(libssh2_userauth_keyboard_interactive_ex = abort);
PROVIDE(libssh2_userauth_list = abort); PROVIDE(libssh2_userauth_password_ex = abort);
PROVIDE(libssh2_userauth_publickey_fromfile_ex = abort); PROVIDE(libssh2_version = abort);

/* Public suffixes: there are no cookies. */
PROVIDE(psl_builtin = abort); PROVIDE(psl_free = abort); PROVIDE(psl_get_version = abort);
PROVIDE(psl_is_cookie_domain_acceptable = abort); PROVIDE(psl_latest = abort);

/* Host names that are not ASCII: see portable.c. */
PROVIDE(idn2_free = abort); PROVIDE(idn2_lookup_ul = abort);
