// The two ends of hm_alloc that only a host needs.

#ifndef HOOKMOOR_ARENA_H
#define HOOKMOOR_ARENA_H

void hm_free_all(void);
// What has been allocated so far is never freed.
void hm_keep_all(void);

#endif
