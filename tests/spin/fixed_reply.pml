/* The lines that all lone requests share for their replies, for more than one cycle of stamps.
 * wire.pml has the other replies. Defining a NO_ name removes a rule. */

#define LAPS 4
#define REQUESTS 11

/* A cell holds a stamp, whether its reply has a second cell, and as its payload the sequence. */
#define STAMP(sequence) (LAPS + (sequence) % LAPS)
#define CELL(sequence, two) (STAMP(sequence) * 32 + (two) * 16 + (sequence))
#define HAS_SECOND(cell) ((cell) / 16 % 2)

byte reply[2];
bool lone[REQUESTS];
byte submitted;
byte served;

active proctype client() {
  byte collected, wiped_at;
  do
  :: submitted < REQUESTS && submitted - collected < 2 ->
    if
#ifdef NO_LONE_RULE
    :: true ->
#else
    :: submitted == collected ->
#endif
#ifndef NO_WIPE
      if
      :: submitted - wiped_at >= LAPS -> reply[0] = 0; reply[1] = 0; wiped_at = submitted
      :: else
      fi;
#endif
      lone[submitted] = true
    :: true
    fi;
    submitted++
  :: collected < served && !lone[collected] -> collected++
  :: d_step {
      collected < submitted && lone[collected] && reply[0] / 32 == STAMP(collected) &&
      (!HAS_SECOND(reply[0]) || reply[1] / 16 == reply[0] / 16) ->
      assert(reply[HAS_SECOND(reply[0])] % 16 == collected);
      lone[collected] = false;
      collected++
    }
  :: collected == REQUESTS -> break
  od
}

active proctype server() {
end:
  do
  :: served < submitted ->
    if
    :: !lone[served]
    :: lone[served] -> reply[0] = CELL(served, 0)
    :: lone[served] -> reply[0] = CELL(served, 1); reply[1] = CELL(served, 1)
    :: lone[served] -> reply[1] = CELL(served, 1); reply[0] = CELL(served, 1)
    fi;
    served++
  od
}
