/* Linked into the portable program alone. It keeps the libraries inside from loading those of the machine, which were
 * built against another C library. */
#include <nss.h>
#include <openssl/crypto.h>
#include <stdlib.h>

/* What portable.ld binds the functions of unused features to. */
__attribute__((noreturn)) void left_out(void);
void left_out(void)
{
    abort();
}

/* Files and DNS are part of glibc. Any other source that nsswitch.conf names is a library. */
__attribute__((constructor)) static void use_built_in_name_services(void)
{
    (void)__nss_configure_lookup("passwd", "files");
    (void)__nss_configure_lookup("group", "files");
    (void)__nss_configure_lookup("initgroups", "files");
    (void)__nss_configure_lookup("hosts", "files dns");
}

/* The machine's openssl.cnf is written for its own OpenSSL, and may ask for providers that this one lacks. */
__attribute__((constructor)) static void ignore_openssl_configuration(void)
{
    (void)OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

/* The linker sends every call of dlopen() here. libdw would load libdebuginfod, and OpenSSL its providers. */
void *refuse_library(const char *file_name, int flags) __asm__("__wrap_dlopen");
void *refuse_library(const char *file_name, int flags)
{
    (void)file_name;
    (void)flags;
    return NULL;
}

/* libcurl calls this as it starts, whatever the protocol. There is no SSH to set up. */
int libssh2_init(int flags);
int libssh2_init(int flags)
{
    (void)flags;
    return 0;
}

/* libcurl asks before it converts a host name that is not ASCII. libidn2 would load the machine's iconv modules. */
const char *idn2_check_version(const char *least_version);
const char *idn2_check_version(const char *least_version)
{
    (void)least_version;
    return NULL;
}
