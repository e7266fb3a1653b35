/* The one-pass scan of src/emit/ptx/tickets.cpp. The hardware starts blocks in any order, and only
   RESIDENT at a time. A block's total is the set that holds its ticket alone, so a fold is right if
   each step joins two neighbouring runs of tickets.

   BLOCKS and RESIDENT are given on the command line. Each macro named in an #ifdef breaks it. */

byte counter;
byte resident;
/* A store of 64 bits carries a flag and the data together. */
bit flag[BLOCKS];
byte cell[BLOCKS];

#define LOWEST(set) ((set) & (0 - (set)))
#define IS_RUN(set) ((((set) + LOWEST(set)) & (set)) == 0)

inline join(total, part) {
  assert((total & part) == 0 && part != 0);
  total = total | part;
  assert(IS_RUN(total))
}

#ifdef WRONG_CELL
#define SOURCE (ticket - (ticket & ((1 << lane) - 1)) - (lane > 0 -> 2 : 1))
#else
#define SOURCE (ticket - (ticket & ((1 << lane) - 1)) - 1)
#endif

/* Waits for the subtree of that bit of the ticket, if the bit is among `lanes`. */
inline take(total, lanes) {
  if
  :: (lanes) >> lane & 1 -> atomic { flag[SOURCE]; join(total, cell[SOURCE]) }
  :: else
  fi
}

active [BLOCKS] proctype block() {
  byte ticket, higher, own, before;
  short lane;
  atomic { resident < RESIDENT; resident++ }
#ifdef NO_TICKETS
  ticket = _pid;
#else
  atomic { ticket = counter; counter++ }
#endif
  atomic { higher = ticket & (ticket + 1); own = 1 << ticket }
  for (lane : 0 .. 2) { take(own, ticket ^ higher) }
#ifdef FLAG_APART
  flag[ticket] = 1; cell[ticket] = own;
#else
  atomic { assert(!flag[ticket]); flag[ticket] = 1; cell[ticket] = own }
#endif
  for (lane : 0 .. 2) { lane = 2 - lane; take(before, higher); lane = 2 - lane }
  atomic {
    join(before, own);
    assert(before == (2 << ticket) - 1);
    resident--;
    ticket = 0; higher = 0; own = 0; before = 0
  }
}
