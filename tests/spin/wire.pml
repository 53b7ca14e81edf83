/* The wire: a client and two lookouts on a ring of two slots, for more than one cycle of stamps.
 * Cells are written one at a time, a reply's in any order. `cursor` and `claimed` stand for the
 * gate, which work_list.pml has in full. Defining a NO_ name removes a rule. */

#define DEPTH 2
#define LAPS 4
#define REQUESTS 11

#define SLOT(sequence) ((sequence) % DEPTH)
#define LAP(sequence) ((sequence) / DEPTH % LAPS)
#ifdef NO_VALID_BIT
#define VALID 0
#else
#define VALID LAPS
#endif
#define STAMP(sequence) (VALID + LAP(sequence))
#define COPY_STAMP(sequence) (VALID + (sequence) % LAPS)
#define WIPE_IS_DUE(stamp) (((stamp) + 1) % (LAPS / 2) == 0)

/* A cell holds a stamp, whether its message has a second cell, and as its payload the sequence. */
#define CELL(sequence, two) (STAMP(sequence) * 32 + (two) * 16 + (sequence) + 1)
#define FRESH(cell, sequence) ((cell) / 32 == STAMP(sequence))
#define RESTAMPED(cell, stamp) ((stamp) * 32 + (cell) % 32)
#define HAS_SECOND(cell) ((cell) / 16 % 2)
#define CARRIES(cell, sequence) ((cell) % 16 == (sequence) + 1)
#ifdef NO_WHOLE_CHECK
#define SAME_TAG(cell, first) true
#else
#define SAME_TAG(cell, first) ((cell) / 16 == (first) / 16)
#endif

byte heads[DEPTH]; /* The first lookout watches these, and the second the copy. */
byte copy;
byte tails[DEPTH];
byte replies[DEPTH * 2];
byte cursor;
bool claimed;
byte served;

active proctype client() {
  byte submitted, collected, cell;
  do
#ifdef NO_REUSE_RULE
  :: submitted < REQUESTS ->
#else
  :: submitted < REQUESTS && submitted - collected < DEPTH ->
#endif
#ifndef NO_WIPE
    if
    :: WIPE_IS_DUE(STAMP(submitted)) ->
      d_step { replies[SLOT(submitted) * 2] = 0; replies[SLOT(submitted) * 2 + 1] = 0 }
      d_step { heads[SLOT(submitted)] = 0; tails[SLOT(submitted)] = 0 }
    :: else
    fi;
#endif
#ifndef NO_COPY_WIPE
    if
    :: WIPE_IS_DUE(COPY_STAMP(submitted)) -> copy = 0
    :: else
    fi;
#endif
    if
    :: cell = CELL(submitted, 1)
    :: cell = CELL(submitted, 0)
    fi;
    if
    :: copy = RESTAMPED(cell, COPY_STAMP(submitted))
    :: submitted != collected /* Queued: it has no copy. */
    fi;
    heads[SLOT(submitted)] = cell;
    d_step {
      if
      :: HAS_SECOND(cell) -> tails[SLOT(submitted)] = cell
      :: else
      fi;
      cell = 0;
      submitted++
    }
  :: d_step {
      collected < submitted && FRESH(replies[SLOT(collected) * 2], collected) &&
      (!HAS_SECOND(replies[SLOT(collected) * 2]) ||
       SAME_TAG(replies[SLOT(collected) * 2 + 1], replies[SLOT(collected) * 2])) ->
      assert(CARRIES(replies[SLOT(collected) * 2], collected));
      assert(!HAS_SECOND(replies[SLOT(collected) * 2]) ||
             CARRIES(replies[SLOT(collected) * 2 + 1], collected));
      collected++
    }
  :: collected == REQUESTS -> break
  od;
  assert(served == REQUESTS)
}

active [2] proctype lookout() {
  byte mine, head;
end:
  do
  :: atomic { !claimed && cursor < REQUESTS -> mine = cursor }
    /* Polls that find nothing change nothing, so they are left out, and a lost request blocks. */
end_poll:
    if
    :: atomic { _pid == 1 && FRESH(heads[SLOT(mine)], mine) -> head = heads[SLOT(mine)] }
    :: atomic { _pid == 2 && copy / 32 == COPY_STAMP(mine) -> head = RESTAMPED(copy, STAMP(mine)) }
    :: cursor != mine -> goto next
    fi;
#ifndef NO_CLAIM
    atomic {
      if
      :: !claimed && cursor == mine -> claimed = true
      :: else -> goto next
      fi
    }
#endif
    d_step {
      !HAS_SECOND(head) || SAME_TAG(tails[SLOT(mine)], head) ->
      assert(CARRIES(head, mine) && (!HAS_SECOND(head) || CARRIES(tails[SLOT(mine)], mine)));
      assert(served == mine); /* In order and at most once. */
      served++
    }
    if
    :: replies[SLOT(mine) * 2] = CELL(mine, 0)
    :: replies[SLOT(mine) * 2] = CELL(mine, 1); replies[SLOT(mine) * 2 + 1] = CELL(mine, 1)
    :: replies[SLOT(mine) * 2 + 1] = CELL(mine, 1); replies[SLOT(mine) * 2] = CELL(mine, 1)
    fi;
    d_step { cursor = mine + 1; claimed = false }
next:
    atomic { mine = 0; head = 0 }
  od
}
