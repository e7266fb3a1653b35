/* A queue of src/emit/ptx/queues.cpp: a ring of slots, each with an mbarrier for "full" and one for
   "free". Each block's producer fetches its part of a slot into every block of the cluster, the
   copy engine lands the parts in any order, and each consumer warp reads the whole slot.

   BLOCKS and WARPS are given on the command line. Each macro named in an #ifdef breaks it. */

#define DEPTH 2
#define STEPS 5
#define AT(block, slot) ((block) * DEPTH + (slot))
#define PART(block, slot, part) (AT(block, slot) * BLOCKS + (part))

/* A phase ends when no arrival and no byte is outstanding. */
typedef Barrier { byte pending; short bytes; bit phase }

Barrier filled[BLOCKS * DEPTH];
Barrier freed[BLOCKS * DEPTH];
byte data[BLOCKS * DEPTH * BLOCKS];   /* The step that a part holds, counted from 1. */
byte flying[BLOCKS * DEPTH * BLOCKS]; /* The step that is on its way to it, or 0. */

inline settle(barrier, arrivals) {
  if
  :: barrier.pending == 0 && barrier.bytes == 0 ->
     barrier.phase = 1 - barrier.phase; barrier.pending = arrivals
  :: else
  fi
}

inline advance() {
  slot = (slot + 1) % DEPTH;
#ifndef PARITY_STAYS
  parity = (slot == 0 -> 1 - parity : parity);
#endif
  step++
}

#ifdef ONE_ARRIVAL_SHORT
#define READERS (WARPS * BLOCKS - 1)
#else
#define READERS (WARPS * BLOCKS)
#endif

#ifdef TOO_FEW_BYTES
#define EXPECTED (BLOCKS - 1)
#else
#define EXPECTED BLOCKS
#endif

proctype producer(byte block) {
  byte step = 1, slot, other;
  bit parity = 1; /* So the first lap does not wait. */
  do
  :: step > STEPS -> break
  :: step <= STEPS ->
     freed[AT(block, slot)].phase != parity;
     atomic {
       for (other : 0 .. BLOCKS - 1) {
         assert(flying[PART(other, slot, block)] == 0);
         flying[PART(other, slot, block)] = step
       }
     }
     atomic {
       assert(filled[AT(block, slot)].pending > 0);
       filled[AT(block, slot)].bytes = filled[AT(block, slot)].bytes + EXPECTED;
       filled[AT(block, slot)].pending--;
       settle(filled[AT(block, slot)], 1);
       advance()
     }
  od
}

proctype engine(byte part) {
end:
  do
  :: atomic {
       flying[part] != 0;
       data[part] = flying[part];
       flying[part] = 0;
       filled[part / BLOCKS].bytes--;
       settle(filled[part / BLOCKS], 1)
     }
  od
}

inline read() {
  atomic {
    for (other : 0 .. BLOCKS - 1) {
      assert(data[PART(block, slot, other)] == step && flying[PART(block, slot, other)] == 0)
    }
  }
}

/* One lane tells each block, at a time of its own. */
inline release() {
  for (other : 0 .. BLOCKS - 1) {
    atomic {
      freed[AT(other, slot)].pending--;
      settle(freed[AT(other, slot)], READERS)
    }
  }
}

proctype consumer(byte block) {
  byte step = 1, slot, other;
  bit parity = 0;
  do
  :: step > STEPS -> break
  :: step <= STEPS ->
     filled[AT(block, slot)].phase != parity;
#ifdef EARLY_RELEASE
     release(); read();
#else
     read(); release();
#endif
     atomic { advance() }
  od
}

init {
  byte i;
  atomic {
    for (i : 0 .. BLOCKS * DEPTH - 1) { filled[i].pending = 1; freed[i].pending = READERS }
    for (i : 0 .. BLOCKS * DEPTH * BLOCKS - 1) { run engine(i) }
    for (i : 0 .. BLOCKS - 1) { run producer(i) }
    for (i : 0 .. BLOCKS * WARPS - 1) { run consumer(i / WARPS) }
  }
}
