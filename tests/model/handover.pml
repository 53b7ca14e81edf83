/* The handover: a keeper, leases of two blocks that may overlap, a GPU that may have room for only
 * one block, and a stop. Defining a NO_ name removes a rule. */

#define CHANNELS 2
#define LEASES 3
#define REQUESTS 2

#define SERVING(lease) (4 * (lease) - 2)
#define EXPIRED(lease) (4 * (lease) - 1)
#define RETIRED(lease) (4 * (lease))
#ifdef NO_UNSTARTED_RULE
#define HOLDS_UP(channel, lease) (progress[channel] < EXPIRED(lease))
#else
#define HOLDS_UP(channel, lease) (progress[channel] % 4 != 0 && progress[channel] < EXPIRED(lease))
#endif

byte progress[CHANNELS];
byte legacy[CHANNELS]; /* The cursor, between leases. */
byte served[CHANNELS];
byte invited[LEASES + 1]; /* Blocks of each lease that have let its successor in. */
byte ended[LEASES + 1];
byte launched, room;
bool overlap, overtime, may_stop, stop, stopped;

proctype block(byte lease; byte channel) {
  byte cursor;
  atomic {
    room > 0 && (ended[lease - 1] == CHANNELS || overlap && invited[lease - 1] == CHANNELS) ->
    room--
  }
#ifndef NO_TAKE_OVER_WAIT
  progress[channel] == RETIRED(lease - 1);
#endif
  cursor = legacy[channel];
  d_step { progress[channel] = SERVING(lease); invited[lease]++ }

  do
  :: d_step {
      cursor < REQUESTS ->
      assert(served[channel] == cursor); /* In order and at most once. */
      assert(!stopped);                  /* What was reported as stopped never runs. */
      served[channel]++;
      cursor++
    }
  :: overtime && progress[channel] == SERVING(lease) -> progress[channel] = EXPIRED(lease)
  :: progress[channel] == EXPIRED(lease) && !HOLDS_UP(1 - channel, lease) -> break
  :: stop || !overtime -> break
  od;

#ifdef NO_LEGACY_FIRST
  progress[channel] = RETIRED(lease);
  legacy[channel] = cursor;
#else
  legacy[channel] = cursor;
  progress[channel] = RETIRED(lease);
#endif
  d_step { room++; ended[lease]++ }
}

/* The keeper. A run without a stop must end too: every lease does, whatever the host does. */
init {
  if
  :: room = 1
  :: room = CHANNELS + 1
  :: room = 2 * CHANNELS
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
  ended[0] = CHANNELS;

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
  ended[launched] == CHANNELS;
#endif
  stopped = true
}
