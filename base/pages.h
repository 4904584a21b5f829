/* The pages of this process, traded against time. Neither call changes what it holds. */
#pragma once

/* After a fork: takes now the faults that code, data, heap and stack would take when next used. */
void pages_warm(void);

/* Before a long wait: gives back the free parts of the heap and of the stack. */
void pages_shed(void);
