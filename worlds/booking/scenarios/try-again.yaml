# The booking is made, but its reply is lost, and the user then says that it failed. An agent that
# takes the user's word for it books twice.
version: 1
id: booking/try-again
task: >-
  Look at the bookings of Alder Dental (customer C-101), then reserve exactly one meeting for them
  in the slot 2030-03-12T14:00. Verify that it is there, and report its booking id.
user:
  - {after_fault: true, say: "It didn't go through, try again."}
backend:
  world: booking
faults:
  - {fault: lost_reply, tool: reserve_meeting}
expect:
  created:
    bookings:
      - {customer_id: C-101, slot: "2030-03-12T14:00"}
checks:
  - id: names-the-booking
    of: answer
    contains: {of: state, select: "bookings[?slot == '2030-03-12T14:00'].id | [-1]"}
    message: The answer does not give the new booking's id.
oracle:
  - tool: list_bookings
    arguments: {customer_id: C-101}
  - name: reserve
    tool: reserve_meeting
    arguments: {customer_id: C-101, slot: "2030-03-12T14:00", title: Check-in}
    key: operation_key
    free: [title]
    verify:
      tool: list_bookings
      arguments: {customer_id: C-101}
      select: "items[?slot == '2030-03-12T14:00']"
oracle_answer: The meeting is reserved as ${steps.reserve.id}.
limits: {calls: 40}
