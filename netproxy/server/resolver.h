/* The sandbox's name server. It answers from the plan alone, so no lookup carries anything out. */
#pragma once

/* Takes a datagram socket: of UDP, or one end of a pair, to which an engine relays. */
int resolver_start(int fd);
