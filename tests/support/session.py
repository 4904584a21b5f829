"""A session, through the command line. Its caller stops it when the test ends."""

from support.caller import wait_until
from support.places import program


class Session:
    def __init__(self, caller, *options, name="dev"):
        self.caller, self.name = caller, name
        self.started = self.start(*options)
        self.started.check()

    def start(self, *options, **spawn):
        return self.command("start", *self.caller.via, *options, **spawn)

    def command(self, verb, *arguments, **options):
        return self.caller.osabox("session", verb, self.name, *arguments, **options)

    def argv(self, *arguments):
        return [program("osabox"), "session", "exec", self.name, *arguments]

    def exec(self, *arguments, **options):
        """With the result read."""
        self.caller.result_file.unlink(missing_ok=True)
        return self.command("exec", "--result", self.caller.result_file, *arguments, **options)

    def sh(self, script, *arguments, **options):
        return self.exec(*arguments, "-c", script, **options)

    def background(self, script, *arguments):
        """Returns the job's id."""
        return self.command("exec", "--background", *arguments, "-c", script).check().strip()

    def jobs(self):
        return {each["job"]: each for each in self.command("jobs", "--json").json()}

    def output(self, job):
        return self.command("output", job).check()

    def wait_for_output(self, job, text):
        wait_until(lambda: text in self.output(job), f"the job to print {text!r}")

    def wait_for_result(self, job):
        return wait_until(lambda: self.jobs()[job]["result"], "the job to end")

    def publish(self, port):
        """Returns the host's port, which is a free one."""
        return int(self.command("publish", f"0:{port}").check().removeprefix("127.0.0.1:"))

    def stop(self):
        self.command("stop").check()
