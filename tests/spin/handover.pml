/* The handover: a keeper, leases of two blocks that may overlap, a GPU that may have room for only
 * one block, and a stop. Defining a NO_ name removes a rule. */

#define SERVERS 2
#define LEASES 3
#define REQUESTS 2

#define SERVING(lease) (4 * (lease) - 2)
#define EXPIRED(lease) (4 * (lease) - 1)
#define RETIRED(lease) (4 * (lease))
#ifdef NO_UNSTARTED_RULE
#define HOLDS_UP(server, lease) (progress[server] < EXPIRED(lease))
#else
#define HOLDS_UP(server, lease) (progress[server] % 4 != 0 && progress[server] < EXPIRED(lease))
#endif

byte progress[SERVERS];
byte saved[SERVERS]; /* The cursor, between leases. */
byte served[SERVERS];
byte admitted[LEASES + 1]; /* Blocks of each lease that have let its successor in. */
byte ended[LEASES + 1];
byte launched, room;
bool overlap, overtime, may_stop, stop, stopped;

proctype block(byte lease; byte server) {
  byte cursor;
  atomic {
    room > 0 && (ended[lease - 1] == SERVERS || overlap && admitted[lease - 1] == SERVERS) ->
    room--
  }
#ifndef NO_TAKE_OVER_WAIT
  progress[server] == RETIRED(lease - 1);
#endif
  cursor = saved[server];
  d_step { progress[server] = SERVING(lease); admitted[lease]++ }

  do
  :: d_step {
      cursor < REQUESTS ->
      assert(served[server] == cursor); /* In order and at most once. */
      assert(!stopped);                  /* What was reported as stopped never runs. */
      served[server]++;
      cursor++
    }
  :: overtime && progress[server] == SERVING(lease) -> progress[server] = EXPIRED(lease)
  :: progress[server] == EXPIRED(lease) && !HOLDS_UP(1 - server, lease) -> break
  :: stop || !overtime -> break
  od;

#ifdef NO_SAVE_FIRST
  progress[server] = RETIRED(lease);
  saved[server] = cursor;
#else
  saved[server] = cursor;
  progress[server] = RETIRED(lease);
#endif
  d_step { room++; ended[lease]++ }
}

/* The keeper. A run without a stop must end too: every lease does, whatever the host does. */
init {
  if
  :: room = 1
  :: room = SERVERS + 1
  :: room = 2 * SERVERS
  fi;
  if
  :: overlap = true
  :: overlap = false
  fi;
  if
  :: may_stop = true
  :: may_stop = false
  fi;
  if
  :: overtime = true
  :: overtime = false
  fi;
  ended[0] = SERVERS;

  do
  :: atomic {
      launched < LEASES && launched < progress[0] / 4 + 2 && launched < progress[1] / 4 + 2 ->
      launched++;
      run block(launched, 0);
      run block(launched, 1)
    }
  :: launched == LEASES -> break
  :: may_stop -> stop = true; break
  od;
#ifndef NO_END_BEFORE_STOPPED
  ended[launched] == SERVERS;
#endif
  stopped = true
}
