/* The grace and parking: one server, its keeper and watch, a free that holds up launches until the
 * GPU is idle, and a caller. A grace has no time limit here, so whatever would have to wait one out
 * is a deadlock. Defining a NO_ name removes a rule. */

#define LEASES 4

byte launched, launching, released, retired;
bool freeing, parked, sent, served;

active proctype server() {
end:
  do
  :: retired < launched ->
    do
    :: atomic { sent && !served -> served = true }
    :: released > retired -> break
    od;
    retired++
  od
}

active proctype keeper() {
  do
  :: atomic { launched < LEASES && launched - retired < 2 -> launching = launched + 1 }
    atomic { !freeing -> launched++ }
#ifndef NO_RELEASE_AT_LAUNCH
    released = (released < launched - 1 -> launched - 1 : released);
#endif
    launching = 0
  :: launched < LEASES - 1 && sent == served ->
    parked = true;
#ifndef NO_RELEASE_AT_PARKING
    released = launched;
#endif
#ifdef NO_LOOK_WHILE_PARKED
end_parked: !parked;
#else
end_parked: !parked || sent != served;
#endif
    parked = false
  :: launched == LEASES -> released = LEASES; break /* The model has run out of leases. */
  od
}

active proctype watch() {
#ifndef NO_WATCH
end:
  do
  :: atomic { freeing && launching > released -> released = launching }
  od
#else
  skip
#endif
}

active proctype application() {
  freeing = true;
  retired == launched;
  freeing = false
}

active proctype caller() {
  parked = false; /* It looks before it sends, and not after. */
  sent = true;
  served || launched == LEASES
}
