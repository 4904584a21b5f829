/* Hosts that keep user namespaces from their users. Only a step that fails proves one. */
#pragma once

/* What a setting of this host says is restricted for the caller, or NULL. */
const char *restriction_suspected(void);

/* The same once a step was denied: never NULL. */
const char *restriction_name(void);
