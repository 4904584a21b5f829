/* Filling the store. */
#pragma once

#include "images/unpack.h"

/* `source` is a directory, a tarball, an archive that podman saved, or a name that it knows. */
int import_image(struct import *import);
