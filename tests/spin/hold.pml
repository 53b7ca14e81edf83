/* Holds: a thread that takes two in a row, the keeper, and two servers that step the lease's rules
 * as time passes. Defining a NO_ name removes a rule. */

#define SERVERS 2
#define LEASES 5
#define LENGTH 2 /* In checks. */

#define RUN 0
#define HOLD(ticket, lease) ((ticket) * 8 + (lease))
#define LEAST(a) (a[0] < a[1] -> a[0] : a[1])
#define MOST(a) (a[0] > a[1] -> a[0] : a[1])

byte control, launched;
byte retired[SERVERS], held[SERVERS];
bool in_force;

active [SERVERS] proctype server() {
  byte left, word;
end:
  do
  :: retired[_pid] < launched ->
    left = LENGTH;
    do
    :: left > 0 ->
      word = control;
      d_step {
        left--;
        if
        :: word != RUN && word % 8 == retired[_pid] + 1 ->
#ifndef NO_EXTENSION
          left = LENGTH;
#endif
          held[_pid] = word
        :: else
        fi;
        word = 0
      }
    :: else -> break
    od;
    atomic { assert(!in_force); retired[_pid]++ }
  od
}

active proctype keeper() {
  byte word;
  bool too_late;
end:
  do
  :: atomic { control == RUN && launched - LEAST(retired) < 2 && launched < LEASES - 2 } -> launched++
  :: atomic {
      control != RUN && launched < LEASES && (control % 8 != launched || MOST(retired) == launched) ->
      word = control
    }
#ifdef NO_NEXT_LEASE
    launched > MOST(retired);
#else
    too_late = MOST(retired) == launched;
#endif
    d_step {
      if
      :: control == word -> control = HOLD(word / 8, launched + too_late)
      :: else
      fi
    }
    d_step { launched = launched + too_late; word = 0; too_late = false }
  od
}

active proctype holder() {
  byte ticket;
  for (ticket : 1 .. 2) {
#ifdef NO_TICKET
    control = HOLD(1, 0);
#else
    control = HOLD(ticket, 0);
#endif
    if
#ifdef NO_EVERY_SERVER
    :: atomic { held[0] == control -> in_force = true }
#else
    :: atomic { held[0] == control && held[1] == control -> in_force = true }
#endif
    :: launched == LEASES /* The model has run out of leases. */
    fi;
    in_force = false;
    control = RUN
  }
}
