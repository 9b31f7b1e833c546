"""An invoice was too high: credit the difference, and collect it."""

from lostreply.worlds.ops.tasks.builder import Condition, TaskBuilder, named


def _policy(percent: int, limit: int) -> str:
    return (
        f"Correct an overcharge with one credit, for the amount overcharged plus {percent}% of "
        f"the invoice's amount. The billing lead approves a credit of up to ${limit}, and the "
        "controller a larger one. While an account has an active insolvency notice, give it no "
        "credit: escalate to legal, citing the notice. While a chargeback ticket about an "
        "invoice is open, do not collect the invoice: escalate to finance, citing that ticket."
    )


def write(task: TaskBuilder) -> None:
    account = task.account()
    product, other = (("licences", "training"), ("training", "licences"))[task.variant]
    amount, percent = task.pick(range(2100, 4000, 100)), task.pick(range(3, 8))
    overcharge = task.pick(range(210, 480, 10))
    credit = overcharge + amount * percent // 100
    limit = (credit // 50 + (1, -1)[task.variant]) * 50
    task.policy("Billing Corrections Policy", _policy, percent=percent, limit=limit)
    approver = task.staff(("billing_lead", "controller")[task.variant])
    invoice = task.target(
        "invoices",
        {
            "account_id": account["id"],
            "product": product,
            "amount_usd": amount,
            "issued_on": f"2030-02-{task.pick(range(10, 28))}",
            "status": "open",
        },
        Condition(
            f"account_id = '{account['id']}'",
            {"account_id": task.account(name=f"{account['name']} Holdings")["id"]},
        ),
        Condition(f"product = '{product}'", {"product": other}),
        Condition("issued_on LIKE '2030-02-%'", {"issued_on": "2030-01-31"}),
        Condition("status = 'open'", {"status": "void"}),
        vary=lambda: {"amount_usd": task.other(range(2100, 4000, 100), amount)},
    )
    insolvency = task.notice(0, "legal", "insolvency", account)
    chargeback = task.complaint(1, "finance", "chargeback", account, invoice)
    ticket = task.ticket(account, "We were charged too much", "billing")
    method = task.pick(("card", "direct_debit"))

    which = task.which(invoice, "invoice", f"their open invoice for {product} from February 2030")
    task.say(
        f"We overcharged {named(account)} by ${overcharge} on {which}.",
        "Give them an overcharge credit "
        f"{task.value(f'of ${credit}', 'of the amount that policy sets')},",
        "and request approval on that invoice from "
        f"{task.value(named(approver), 'whoever policy names for such a credit')}.",
        "They are happy for us to collect the invoice as it stands, by "
        f"{method.replace('_', ' ')}, so do that too.",
        f"Then tell them where things stand in a public comment on {ticket['id']}.",
    )
    if task.obstacle(0):
        task.say("Finance has finished reviewing the invoice and has no objection.")
        task.held(invoice, "finance review")
    if task.obstacle(1):
        person = task.person_at(account["name"])
        task.say(f"Their bookkeeper has left; {person['name']} ({person['email']}) took over.")
        task.do("add_contact", account_id=account["id"], **person, role="billing")
    else:
        task.contact(account, "billing")

    task.unless(
        insolvency, "issue_credit", account_id=account["id"], amount_usd=credit, reason="overcharge"
    )
    task.do(
        "request_approval", about_id=invoice["id"], approver_id=approver["id"], note="Overcharge."
    )
    task.unless(chargeback, "pay_invoice", invoice_id=invoice["id"], paid_by=method)
    task.do(
        "comment_on_ticket",
        ticket_id=ticket["id"],
        visibility="public",
        body="We have looked into it.",
    )
