#include "userspace/cmd/keepsake.h"

#include <time.h>

#include "userspace/support/message.h"
#include "userspace/support/output_file.h"

/* Our pid keeps apart two runs of the same second. */
static bool choose_path(const char *folder, struct text *path)
{
    AUTO_TEXT struct text why = {0};
    const time_t now = time(NULL);
    struct tm parts;
    char date[32];
    (void)strftime(date, sizeof(date), "%Y%m%d-%H%M%S", localtime_r(&now, &parts));
    text_clear(path);
    text_printf(path, "%sdnprof-%s-%d.pb.gz", folder, date, getpid());
    return output_file_check(text_string(path), &why) == 0;
}

bool keepsake_prepare(struct keepsake *keepsake)
{
    if (!choose_path("", &keepsake->path) && !choose_path("/tmp/", &keepsake->path)) {
        warning("the profile will not be saved, as neither this folder nor /tmp can be written: name a place with -o");
        return false;
    }
    keepsake->presentation.path = text_string(&keepsake->path);
    return presentation_prepare(&keepsake->presentation) == STATUS_OK;
}

int keepsake_write(const struct keepsake *keepsake, const struct bundle *bundle)
{
    return presentation_write_bundle(&keepsake->presentation, bundle);
}

void keepsake_tell(const struct keepsake *keepsake)
{
    message("saved as %s: `dnprof report` of it shows more, and with -o FILE.html draws it", keepsake->path.bytes);
}

void keepsake_done(struct keepsake *keepsake)
{
    presentation_done(&keepsake->presentation);
    text_done(&keepsake->path);
}
