/* The system's proxy. Its caller may be any user, and is believed only in the names it gives. */
#pragma once

int system_admit(void); /* fills the user, the plan, the state and the log, or refuses */
int system_offer(void);
