// The end of a compiled kernel's life.
#include "base/image.h"

void image_release(struct image *image)
{
    if (image->host)
        image->host->destroy(image->host);
    buffer_release(&image->cubin);
    *image = (struct image){0};
}
