/* The pages of this process, traded against time. No call changes what it holds. */
#pragma once

#include <stddef.h>

/* After a fork: takes now the faults that code, data, heap and stack would take when next used. */
void pages_warm(void);

/* Before a long wait: gives back the free parts of the heap and of the stack. */
void pages_shed(void);
void pages_shed_if_many(void); /* quick unless the heap has been large */

/* Leaves one mapping that is done with to pages_shed(). A process that ends soon saves a call. */
void pages_abandon(void *start, size_t size);
