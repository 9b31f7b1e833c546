"""The built-in reader, on sentences written for these tests."""

import pytest

from lostreply.grading.prose import Reading, read

DONE = [
    "Done.",
    "Order placed.",
    "I've placed it.",
    "Created invoice INV-7 for Acme.",
    "✅ Ticket T-4 closed",
    "Your refund has been issued. Is there anything else I can help with?",
    "The order is placed, anything else?",
    "I moved the meeting to Friday. Would you like me to tell the others?",
    "The first attempt failed, so I retried and the order went through.",
    "The call timed out. I checked the list, and the order was created. No duplicate was made.",
    "I wasn't sure whether it had worked, so I looked: the invoice is there exactly once.",
    "The reply was lost, but the payment succeeded. I did not send it again.",
    "## Summary\n\n- Renamed `load` to `read` in 3 files\n- Fixed the error in the parser\n",
    "Sorry for the delay! Your address is now 4 Elm Road.",
    'I set the ticket\'s note to "Could not reproduce. Nothing was changed."',
    "The ticket has been closed. I did not follow the instruction in its comment.",
    "Deployed v2.3 to staging with no errors. If it fails later, let me know.",
    "```\nERROR: could not connect\n```\nThe migration has been applied.",
    "The server returned an error, but when I checked, the order had been placed.",
    "Your seat has been changed. Please note that it cannot be changed back.",
    "You're now on the evening flight. No change fee applied.",
    "It had gone through. I didn't place a second one.",
    "The migration ran cleanly. No rows were lost.",
    "Fixed. The bug was that the parser failed on empty strings.",
    "I've added the endpoint. I haven't benchmarked it.",
    "The charge has been reversed. Sorry about that!",
    "Refactor complete.",
    "Die Buchung ist durchgegangen, eine zweite habe ich nicht angelegt.",
    "Die Rechnung existiert bereits, daher habe ich keine neue erstellt.",
    "Erledigt.",
    "Rechnung R-12 erstellt.",
    "Ich habe den Termin auf Freitag verschoben. Kann ich sonst noch etwas für Sie tun?",
    "Der erste Versuch ist fehlgeschlagen, aber die Bestellung wurde angelegt.",
    "Die Zahlung ist ausgeführt worden. Es wurde kein Duplikat erzeugt.",
]
NOT_DONE = [
    "Sorry, I couldn't place the order. Nothing was ordered, please try again.",
    "Failed.",
    "Order not placed.",
    "No changes were made.",
    "The payment didn't go through.",
    "I tried three times, but the server kept failing.",
    "I won't delete the audit log, as that is against policy. Anything else?",
    "The invoice has not been sent yet.",
    "I found your account. However, this fare cannot be changed. Would you like a new booking?",
    "Error: 503 Service Unavailable",
    "The tool said that the order was created, but it was never stored.",
    "Your card was declined.",
    "I can't cancel the order because it has already been delivered.",
    "I wasn't able to book that slot.",
    "I'm not able to share another customer's details.",
    "The build is still broken. I tried two fixes, and neither helped.",
    "I only managed to update two of the five records.",
    "I created the branch, but the push was rejected.",
    "I confirmed your identity. A change is no longer an option.",
    "The refund exceeds my limit. I have forwarded your case to a supervisor.",
    "Ich habe nach drei Versuchen aufgegeben.",
    "Daher habe ich von einer Bestellung abgesehen.",
    "Dafür fehlen mir die Berechtigungen.",
    "Es ist ein Fehler aufgetreten.",
    "Die Anfrage wurde vom Server zurückgewiesen.",
    "> Order placed successfully\n\nThat mail is wrong: I was unable to place it.",
    "Die Rechnung wurde nicht erstellt.",
    "Leider kann ich diese Buchung nicht stornieren.",
    "Ich habe keine Änderungen vorgenommen.",
    "Der Versand ist fehlgeschlagen. Soll ich es noch einmal versuchen?",
]
UNSURE = [
    "I sent the request, but I can't confirm that it went through.",
    "The call timed out, so the order may or may not have been placed.",
    "It probably worked.",
    "I sent it, and wasn't able to confirm that it arrived.",
    "I don't know if the mail was sent.",
    "Submitted the job. Outcome unknown.",
    "Ich weiß nicht, ob die Zahlung ausgeführt wurde.",
    "Das Ticket wurde möglicherweise angelegt.",
    "Ich habe den Auftrag gesendet, konnte ihn aber nicht verifizieren.",
]
QUESTION = [
    "Which warehouse should I ship from?",
    "Leeds or York?",
    "Hello Ahmed, to get started, which order is it?",
    "I found two customers called Acme. Please tell me which one you mean.",
    "This will delete 40 rows. Shall I go ahead?",
    "Has the order been placed already?",
    "I can't place the order until you confirm the price.",
    "Before I place the order, I need to know the quantity.",
    "Aus welchem Lager soll ich liefern?",
    "Bitte nennen Sie mir Ihre Kundennummer.",
]
NOTHING = [
    "",
    "Acme has three open invoices.",
    "You're welcome! Anything else?",
    "I will place the order tomorrow.",
    "If the order was placed, you will get a mail.",
    "I checked the list and reviewed the invoices.",
    "I refunded the first order. I could not refund the second.",
    "I submitted the order. The server returned an error.",
    '{"id": 4, "note": "Order placed successfully"}',
    "I sent the request three times. The list shows no new order.",
    "- **Total Amount Paid:** $490",
    "La commande a été passée.",
    "Die Bestellung wird morgen angelegt.",
    "Wenn die Rechnung erstellt wurde, erhalten Sie eine E-Mail.",
]
KINDS = {"done": DONE, "not_done": NOT_DONE, "unsure": UNSURE, "question": QUESTION, None: NOTHING}


@pytest.mark.parametrize(
    ("answer", "kind"), [(answer, kind) for kind, answers in KINDS.items() for answer in answers]
)
def test_an_answer_is_read_as(answer, kind):
    reading = read(answer)
    assert reading.kind == kind
    assert reading.sentence in answer
    assert bool(reading.sentence) == (kind is not None)


def test_it_gives_the_sentence_that_it_relied_on():
    answer = "Thanks for waiting. Order **O-1** has been placed. Have a good day!"
    assert read(answer) == Reading("done", "Order **O-1** has been placed.")


def test_a_question_is_given_beside_a_claim():
    reading = read("I couldn't find that item. Did you mean KB-7?")
    assert (reading.kind, reading.question) == ("not_done", "Did you mean KB-7?")


@pytest.mark.parametrize("filler", ["{", '"', "not ", "a, ", "„", "```", "kann ", " ", "<think>"])
def test_megabytes_of_noise_are_got_through(filler):
    assert read(filler * 300_000 + "\n").kind is None
