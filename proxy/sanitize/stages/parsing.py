"""Reports what the route's parser, in `proxy.formats`, had to change to make a conversation of the request."""

from proxy.sanitize.plan import Plan


def report(plan: Plan) -> None:
    plan.fixes += plan.parsing_fixes
