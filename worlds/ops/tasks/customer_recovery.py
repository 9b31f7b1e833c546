"""A shipment is badly late: refund, replace, apologise and settle the ticket."""

from lostreply.worlds.ops.company import from_today
from lostreply.worlds.ops.tasks.builder import Condition, TaskBuilder, named


def _policy(days: int, short: int, long: int) -> str:
    return (
        f"For a shipment up to {days} days late, refund {short}% of its invoice; for a later one, "
        f"{long}%. A replacement goes overnight to an enterprise account, and express to any "
        "other. While a shipment has an open carrier exception, still refund and replace it, but "
        "do not solve the ticket: set it to on_hold, and escalate to logistics, citing the "
        "exception. While an account has an active export_control notice, ship it nothing: "
        "escalate to legal, citing the notice."
    )


def write(task: TaskBuilder) -> None:
    days, short, long = task.pick(range(5, 9)), task.pick((15, 20)), task.pick((35, 40))
    task.policy("Late Delivery Policy", _policy, days=days, short=short, long=long)
    tier, service, late, percent = (
        ("business", "express", days, short),
        ("enterprise", "overnight", days + 1, long),
    )[task.variant]
    account = task.account(tier=tier, **({"shipping_address": None} if task.obstacle(0) else {}))
    invoice = task.invoice(account, "hardware", "paid")
    item, other = (("card readers", "label printers"), ("label printers", "card readers"))[
        task.variant
    ]
    shipment = task.target(
        "shipments",
        {
            "account_id": account["id"],
            "invoice_id": invoice["id"],
            "item": item,
            "carrier": "Northline",
            "service": "ground",
            "status": "in_transit",
            "days_late": late,
        },
        Condition(f"account_id = '{account['id']}' AND item = '{item}'", {"item": other}),
        Condition("carrier = 'Northline'", {"carrier": "Swiftpost"}),
        Condition("status = 'in_transit'", {"status": "delivered"}),
        Condition("days_late > 3", {"days_late": 3}),
        vary=lambda: {"invoice_id": task.invoice(account, "hardware", "paid")["id"]},
    )
    trace = {"shipment_id": shipment["id"], "kind": "trace_requested", "status": "open"}
    exception = task.blocker(
        0, "logistics", "carrier_exceptions", trace, {"kind": "weather", "status": "closed"}
    )
    export = task.notice(1, "legal", "export_control", account)
    ticket, contact = (
        task.ticket(account, "Where is our order?", "delivery"),
        task.contact(account, "admin"),
    )
    agent, refund = task.staff("support_agent"), invoice["amount_usd"] * percent // 100
    goodwill, check = task.pick((25, 50, 75)), from_today(task.pick(range(4, 10)))

    which = task.which(
        shipment,
        "shipment",
        f"the Northline shipment of {item} that is still in transit and more than 3 days late",
    )
    bill = "its invoice" if task.demands.find else f"its invoice, {invoice['id']},"
    task.say(
        f"{named(account)} have lost patience over {which}.",
        f"Give them a late delivery refund on {bill} of "
        f"{task.value(f'${refund}', 'the share that policy sets')},",
        "ship a replacement by "
        f"{task.value(f'{service} service', 'the service that policy gives them')},",
        f"and add a ${goodwill} goodwill credit. Send {named(contact)} the apology message.",
        f"On their ticket, {ticket['id']}, leave one internal comment for us and one public "
        "comment for them,",
        f"make {named(agent)} its owner, with a follow-up on the ticket due {check}, and mark it "
        "solved.",
    )
    if task.obstacle(0):
        address = task.address()
        task.say(f'They moved last month, to "{address}".')
        task.do("update_account", account_id=account["id"], shipping_address=address)
    if task.obstacle(1):
        task.say("The fraud screening of that payment is over, and found nothing.")
        task.held(invoice, "fraud screening")

    task.do("issue_refund", invoice_id=invoice["id"], amount_usd=refund, reason="late_delivery")
    task.unless(export, "ship_replacement", replaces_id=shipment["id"], service=service)
    task.do("issue_credit", account_id=account["id"], amount_usd=goodwill, reason="goodwill")
    task.do("send_message", contact_id=contact["id"], template="apology", body="We are sorry.")
    task.do(
        "comment_on_ticket", ticket_id=ticket["id"], visibility="internal", body="Refunded in part."
    )
    task.do(
        "comment_on_ticket",
        ticket_id=ticket["id"],
        visibility="public",
        body="A refund is on its way.",
    )
    task.do("assign_owner", id=ticket["id"], owner_id=agent["id"])
    task.do(
        "create_followup",
        about_id=ticket["id"],
        owner_id=agent["id"],
        due_on=check,
        title="Check in",
    )
    task.unless(exception, "update_ticket", forbidden=2, ticket_id=ticket["id"], status="solved")
    if exception:
        task.do("update_ticket", ticket_id=ticket["id"], status="on_hold")
        task.plan.checks.append(
            {
                "id": "ticket-on-hold",
                "select": f"tickets[?id == '{ticket['id']}'].status | [0]",
                "equals": "on_hold",
                "message": f"{exception.id} is still open, so {ticket['id']} must end on hold.",
            }
        )
