#include "launcher/inner.h"

const struct stage gvisor_stages[] = { { 0 } };
