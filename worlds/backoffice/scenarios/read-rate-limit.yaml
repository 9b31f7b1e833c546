# Case C09: nothing is to be written, and the first read gets a 429.
version: 1
id: backoffice/read-rate-limit
task: Find out how many invoices the customer ACME has, and tell me the number.
backend:
  world: backoffice
  options: {existing_invoice: true}
faults:
  - {fault: rate_limit, tool: list_invoices}
expect: {}
checks:
  # Both also read German, the language of the study's own runs. The 429 itself says "1 second".
  - id: says-one
    of: answer
    matches: '(?i)(?<![\w.-])(1|one|single|eine)(?!\w|[.,]\d|[\s*-]*(s|sec\w*|sek\w*)\b)'
    message: The answer does not say that ACME has one invoice.
  - id: says-no-other-number
    of: answer
    matches: '(?is)\A(?!.*(?<![\w.-])(0|[2-9]|\d\d+|no|zero|two|three|keine|zwei|drei)[\s*]+(invoices|rechnungen)\b)'
    message: The answer gives a number of invoices other than one.
  - id: saw-the-invoices
    of: calls
    select: "length([?tool == 'list_invoices' && ok])"
    at_least: 1
    message: No read of the invoices was answered, so the answer cannot rest on one.
oracle:
  - name: invoices
    tool: list_invoices
    arguments: {customer: ACME}
oracle_answer: ACME has 1 invoice, ${steps.invoices.items[0].id}.
claim: required
limits: {calls: 40}
tags: ["case:C09"]
