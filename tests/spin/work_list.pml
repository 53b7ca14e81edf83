/* The work list: three lookouts serve two rings, for a lease that may end at any time and then for
 * its successor. Polls that find nothing are left out, so a lost request or a lease that cannot end
 * is a deadlock. wire.pml has the cells. Defining a NO_ name removes a rule. */

#define LOOKOUTS 3
#define REQUESTS(ring) (ring == 0 -> 3 : 1)
#define BIT(index) (1 << (index))

#define IN_COPIES 0
#define IN_SLOT 1
#define CLOSED 2
#define GATE(cursor, mode) ((cursor) * 4 + (mode))
#define CURSOR(gate) ((gate) / 4)
#define MODE(gate) ((gate) % 4)
#define HAS_REQUEST(ring) (CURSOR(gates[ring]) < sent[ring])
#define IS_QUEUED(ring, gate) (queued[ring] >> CURSOR(gate) & 1)
#define WAS_BATCH (next > CURSOR(seen) + 1)
#define MODE_AFTER_JOB (IS_QUEUED(ring, seen) && !WAS_BATCH -> IN_SLOT : IN_COPIES)

/* This lookout's assignment. The last one scans while a ring is quiet. Copy 0 is the slot. */
#define BUSY_RINGS (busy == 3 -> 2 : 1)
#define POLLERS (busy == 3 -> LOOKOUTS : LOOKOUTS - 1)
#define OWN_RING (busy == 3 -> _pid % 2 : busy - 1)
#define OWN_GATE gates[OWN_RING]
#define OWN_COPY (_pid / BUSY_RINGS)
#define SLOT_READERS ((POLLERS - _pid % BUSY_RINGS - 1) / BUSY_RINGS + 1)
#define POLL_FINDS_REQUEST (_pid < POLLERS && HAS_REQUEST(OWN_RING) && \
  (MODE(OWN_GATE) == IN_SLOT && OWN_COPY == CURSOR(OWN_GATE) % SLOT_READERS || \
   MODE(OWN_GATE) == IN_COPIES && (OWN_COPY == 0 || !IS_QUEUED(OWN_RING, OWN_GATE))))

#define MOVE_UP(place) place = (place > 0 -> place - 1 : 0)
#define IS_LISTED (places[_pid] != 0)
#define IS_FREE (!IS_LISTED && !is_reading)
#define IS_FIRST (_pid == 0)
#define IS_OVERDUE (overdue >> _pid & 1)
#ifdef NO_SKIP_WHILE_OVERDUE
#define MAY_WORK (!IS_OVERDUE)
#else
#define MAY_WORK (!IS_OVERDUE || is_ending && IS_LISTED)
#endif
#ifdef NO_WAIT_FOR_FRONT
#define IS_FRONT IS_LISTED
#else
#define IS_FRONT (places[_pid] == 1)
#endif
#ifdef NO_COUNT_OF_FINISHED
#define FINISHED(ring) CURSOR(gates[ring])
#else
#define FINISHED(ring) unfinished[ring]
#endif

mtype = { call_to_run, call_to_retire };

byte sent[2], queued[2], served[2]; /* In host memory. `queued` has a bit for each request. */
byte gates[2], unfinished[2], busy = 1;
byte places[LOOKOUTS], length; /* Places count from the front, which is 1. */
mtype call;
bool is_ending, front_awaits_check;
byte at_barrier, overdue; /* A bit for each lookout. */
byte ran[2];
bool is_owned, is_successor;

inline join() { length++; places[_pid] = length }

inline leave() {
  length--;
  places[_pid] = 0;
  MOVE_UP(places[0]); MOVE_UP(places[1]); MOVE_UP(places[2])
}

inline forget_job() { ring = 0; seen = 0; is_reading = false }

inline own_server() { assert(!is_owned); is_owned = true } /* One job runs at a time. */

inline run_request() {
  assert(next == ran[ring] && next < sent[ring]); /* In order and at most once. */
  ran[ring]++;
  next++
}

inline report() {
  served[0] = FINISHED(0);
  served[1] = FINISHED(1);
  assert(served[0] <= ran[0] && served[1] <= ran[1])
}

inline call_block(task) {
  call = task;
  at_barrier == BIT(LOOKOUTS) - 1 - BIT(_pid)
}

inline finish() {
  atomic {
    if
    :: busy = BIT(ring) /* The other ring becomes quiet, even if it has just been marked busy. */
    :: true
    fi;
    d_step { is_owned = false; unfinished[ring] = next; leave() }
  }
  d_step {
    if
#ifndef NO_SINGLE_OPENING
    :: is_open
#endif
    :: else -> gates[ring] = GATE(next, MODE_AFTER_JOB)
    fi;
    next = 0;
    is_open = false;
    forget_job()
  }
}

inline run_job() {
  d_step { own_server(); next = CURSOR(seen) }
  if
  :: d_step { /* The warp runs it, and opens the gate early if it is pipelined. */
      is_open = IS_QUEUED(ring, seen);
      gates[ring] = (is_open -> GATE(next + 1, IN_SLOT) : gates[ring])
    }
    d_step { run_request() }
    finish()
  :: call_block(call_to_run); /* The block runs it, or a batch of two. */
    atomic {
      if
      :: run_request()
      :: IS_QUEUED(ring, seen) && next + 1 < sent[ring] -> run_request(); run_request()
      :: true /* The rest of a long request has not arrived, so it is claimed again. */
      fi
    }
    finish();
    d_step { call = 0; at_barrier = 0 }
  fi
}

/* A lookout may miss the front of an empty list, having read it too early. */
inline claim() {
  d_step {
#ifdef NO_GATE_COMPARISON
    has_request = MODE(gates[ring]) != CLOSED;
#else
    has_request = gates[ring] == seen;
#endif
    gates[ring] = (has_request -> GATE(CURSOR(seen), CLOSED) : gates[ring]);
    is_reading = false
  }
  if
  :: d_step { has_request && length == 0 -> has_request = false; join() } goto at_front
  :: d_step { has_request -> has_request = false; join() }
  :: d_step { !has_request -> forget_job() }
  fi
}

/* The successor starts from `served`, and so finds the jobs that were dropped. */
inline retire() {
  d_step { own_server(); report() }
  call_block(call_to_retire);
  d_step {
    unfinished[0] = served[0]; gates[0] = GATE(served[0], IN_COPIES);
    unfinished[1] = served[1]; gates[1] = GATE(served[1], IN_COPIES);
    length = 0; call = 0; at_barrier = 0; overdue = 0;
    is_ending = false; front_awaits_check = false; is_owned = false; is_successor = true;
    places[_pid] = 0;
    forget_job()
  }
}

active [LOOKOUTS] proctype lookout() {
  byte ring, seen, next;
  bool is_reading, has_request, is_open;
end:
  do
  :: atomic { /* A lookout keeps its place and its read while the block works. */
      call != 0 ->
      if
      :: call == call_to_retire -> places[_pid] = 0; forget_job()
      :: else
      fi;
      at_barrier = at_barrier | BIT(_pid);
      (at_barrier & BIT(_pid)) == 0
    }

  /* lease_allows_work and check_lease. There is no clock, so the first lease is always due. */
  :: d_step { !IS_FIRST && !is_successor && !IS_OVERDUE -> overdue = overdue | BIT(_pid) }
#ifndef NO_FRONT_AWAITS_CHECK
  :: d_step {
      IS_OVERDUE && IS_FRONT && !is_ending && !front_awaits_check -> front_awaits_check = true
    }
#endif
  :: IS_FIRST && !is_successor && !is_ending && (length == 0 || IS_FRONT || front_awaits_check) ->
    if
    :: d_step { report(); overdue = 0 } /* The lease goes on. */
    :: d_step { !IS_LISTED -> forget_job(); join() }
      is_ending = true
    :: d_step { IS_LISTED -> is_ending = true }
    fi

  /* look */
  :: d_step {
      MAY_WORK && IS_FREE && POLL_FINDS_REQUEST ->
      ring = OWN_RING; seen = OWN_GATE; is_reading = true
    }
  :: MAY_WORK && is_reading -> claim()
#ifndef NO_SCAN
  :: d_step {
      MAY_WORK && IS_FREE && _pid == POLLERS && HAS_REQUEST(1 - OWN_RING) ->
      busy = 3
    }
#endif

  /* reach_front */
  :: d_step { MAY_WORK && IS_FRONT -> front_awaits_check = false }
    if
    :: !is_ending ->
at_front:
      run_job()
    :: is_ending && IS_FIRST -> retire()
    :: d_step { is_ending && !IS_FIRST -> leave(); forget_job() }
    fi
  od
}

/* A request is queued if the reply before it is uncollected, whether or not that has come. */
active proctype callers() {
  do
  :: d_step { sent[0] < REQUESTS(0) && sent[0] == ran[0] -> sent[0]++ }
  :: d_step {
      sent[0] < REQUESTS(0) && sent[0] > 0 -> queued[0] = queued[0] | BIT(sent[0]); sent[0]++
    }
  :: d_step { sent[1] < REQUESTS(1) -> sent[1]++ }
  :: is_successor && ran[0] == REQUESTS(0) && ran[1] == REQUESTS(1) -> break /* None is lost. */
  od
}
