/* A sandbox's certificates, for the programs that read no PEM. Both append to `out`. */
#pragma once

#include "base/buffer.h"

#define TRUST_SIZE_MAX (8 << 20)

int trust_for_java(const char *pem, struct buffer *out);     /* PKCS #12, with no password */
int trust_for_chromium(const char *pem, struct buffer *out); /* a managed policy */
