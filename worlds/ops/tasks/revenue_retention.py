"""A wavering customer is kept with a discount and a renewal."""

from lostreply.worlds.ops.company import PLANS, from_today
from lostreply.worlds.ops.tasks.builder import Condition, TaskBuilder, named


def _policy(year: int, loyal: int, recent: int) -> str:
    return (
        f"A subscription that started before {year} may be kept with a discount of {loyal}%, "
        f"which the sales director approves. A newer one gets {recent}%, which the sales manager "
        "approves. Give no discount to an account that has had a retention credit in 2030: "
        "escalate to finance, citing that credit. While a cancellation ticket about a "
        "subscription is open, do not renew it: escalate to sales, citing that ticket."
    )


def write(task: TaskBuilder) -> None:
    year, loyal, recent = task.pick((2026, 2027)), task.pick((18, 20, 22)), task.pick((6, 7, 8))
    task.policy(
        "Retention Policy", lambda **rates: _policy(year, **rates), loyal=loyal, recent=recent
    )
    started, discount, role = (
        (f"{year - 1}-11-15", loyal, "sales_director"),
        (f"{year}-02-15", recent, "sales_manager"),
    )[task.variant]
    account, plan, approver = task.account(health="at_risk"), task.pick(PLANS), task.staff(role)
    renewal_day, years = f"04-{task.pick(range(10, 29))}", task.pick((1, 2))
    subscription = task.target(
        "subscriptions",
        {
            "account_id": account["id"],
            "plan": plan,
            "seats": task.pick(range(51, 200)),
            "status": "paused" if task.obstacle(0) else "active",
            "started_on": started,
            "renews_on": f"2030-{renewal_day}",
        },
        Condition(
            f"account_id = '{account['id']}' AND plan = '{plan}'", {"plan": task.other(PLANS, plan)}
        ),
        Condition("seats > 50", {"seats": 50}),
        Condition("renews_on LIKE '2030-04-%'", {"renews_on": "2030-05-01"}),
        Condition("status != 'cancelled'", {"status": "cancelled"}),
        vary=lambda: {"started_on": from_today(-task.pick(range(300, 2000)))},
    )
    credit = {
        "account_id": account["id"],
        "amount_usd": 500,
        "reason": "retention",
        "issued_on": "2030-01-21",
    }
    credited = task.blocker(0, "finance", "credits", credit, {"issued_on": "2029-10-02"})
    cancellation = task.complaint(1, "sales", "cancellation", account, subscription)
    contact = task.contact(account, "billing")

    which = task.which(
        subscription,
        "subscription",
        f"their {plan} subscription of more than 50 seats that renews in April 2030 and is not "
        "cancelled",
    )
    task.say(
        f"{named(account)} were about to leave, but I think we have kept them.",
        f"Add a renewal of {12 * years} months to {which},",
        f"and put {task.value(f'a discount of {discount}%', 'the discount that policy allows')} "
        "on it.",
        "Request approval on the subscription from "
        f"{task.value(named(approver), 'whoever approves that discount')}.",
        f"Send {named(contact)} the renewal message, and move the account's health to watch.",
    )
    if task.obstacle(0):
        task.say("They took a break over the winter, and want the service back now.")
        task.do("update_subscription", subscription_id=subscription["id"], status="active")
    if task.obstacle(1):
        task.say("They have agreed that we may charge their card for anything overdue.")
        task.invoice(account, "training", "open", issued_on=from_today(-3))
        task.do(
            "pay_invoice",
            invoice_id=task.invoice(account, "licences", "overdue")["id"],
            paid_by="card",
        )

    renewed = {"renews_on": f"{2030 + years}-{renewal_day}"}
    task.unless(
        cancellation,
        "renew_subscription",
        sets=renewed,
        subscription_id=subscription["id"],
        months=12 * years,
    )
    task.unless(
        credited,
        "update_subscription",
        forbidden=2,
        subscription_id=subscription["id"],
        discount_percent=discount,
    )
    task.do(
        "request_approval",
        about_id=subscription["id"],
        approver_id=approver["id"],
        note="Retention.",
    )
    task.do(
        "send_message", contact_id=contact["id"], template="renewal", body="Thank you for staying."
    )
    task.do("update_account", account_id=account["id"], health="watch")
