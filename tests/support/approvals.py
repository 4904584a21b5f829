"""The person who answers, with osaboxctl."""

from support.caller import wait_until


def waiting(caller, of=None):
    """What `caller` sees of the requests of `of`, or its own. Other tests have the same uid."""
    listed = caller.ctl("approvals", "--json").json()
    return [each for each in listed if each["workdir"] == str((of or caller).work)]


def next_request(caller):
    (request,) = wait_until(lambda: waiting(caller), "a request to wait")
    return request


def answer(caller, verb, *options):
    """Answers the one request that waits, and returns it."""
    request = next_request(caller)
    caller.ctl(verb, request["id"], *options).check()
    return request
