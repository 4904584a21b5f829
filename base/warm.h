/* For a process that has forked, or was forked, and must soon be quick. */
#pragma once

/* Takes now the page faults that its code, data, heap and stack would take when next used. */
void warm_memory(void);
