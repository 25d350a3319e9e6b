"""The reaper: the parent of every program that readproof starts, which ends all of that program's descendants.

It is joined to its `ManagedProcess` by a socket, the lifeline, and cleans up when that closes, even if readproof was
killed. It keeps track of the program's orphans, so a daemon that leaves its group or session is found too.

Given module names, it is a fork server instead: it imports them, and forks a reaper for each lifeline that it is sent.
Given `ANY_PROGRAM`, it is a fork server that imports nothing, and starts even a Python command anew.
One starts for every program, so it imports as little as it can, and on Linux only from the standard library.
"""

# ruff: noqa: PTH100, PTH106, PTH109, PTH120, PTH123

import fcntl
import gc
import marshal
import os
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

if __package__:
    from readproof.common.process import portable
else:
    # As a script that looks for no installed package, it has only its neighbours.
    sys.path.append(os.path.dirname(__file__))
    import portable  # type: ignore[import-not-found,no-redef]

# The reaper sends three of these: its own process id, the program's, and later the program's exit code.
NUMBER = struct.Struct("i")
ANY_PROGRAM = "--any-program"
# A shell script that a program can leave in its scratch folder, to remove what it has made outside its own family.
CLEAN_UP = "clean-up.sh"
_MOST_DESCRIPTORS = 8


def main(arguments: list[str]) -> None:
    fork = portable.keeper_of_orphans()
    lifeline = take_standard_input()
    preload = [module for module in arguments if module != ANY_PROGRAM]
    if arguments:
        lifeline = _serve_forks(lifeline, preload)
    # A fork is sent its descriptors. A new process has inherited them, and is sent their numbers.
    message, sent, _, _ = socket.recv_fds(lifeline, NUMBER.size * _MOST_DESCRIPTORS, _MOST_DESCRIPTORS)
    launch_file, *descriptors = sent or [number for (number,) in NUMBER.iter_unpack(message)]
    with os.fdopen(launch_file, "rb") as file:
        command, folder, env, numbers, grace_seconds, scratch = marshal.load(file)
    if program := fork(env):
        for descriptor in descriptors:
            os.close(descriptor)
        _supervise(program, lifeline, grace_seconds, scratch)

    lifeline.close()
    # A group of its own, so that a `kill 0` in a script spares the reaper.
    os.setpgid(0, 0)
    _renumber(descriptors, numbers)
    try:
        os.chdir(folder)
        if not preload or command[0] != sys.executable:
            # Python ignores these, and a program would inherit that.
            for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(ignored, signal.SIG_DFL)
            os.execvpe(command[0], command, env)
    except (OSError, ValueError) as error:
        print(f"cannot run {command[0]}: {getattr(error, 'strerror', error)}", file=sys.stderr)
        # As a shell does, so that this is not taken for the program's own failure.
        sys.exit(127)
    run_python(command, env)


def take_standard_input() -> socket.socket:
    """The socket that this process was given as its input. Its children must not inherit that, and keep it open."""
    connection = socket.socket(fileno=os.dup(0))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return connection


def run_python(command: Sequence[str], env: Mapping[str, str]) -> None:
    """Run `python -m module ...` or `python script ...` in this interpreter, as a new one would."""
    import runpy

    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.path[:0] = [os.path.abspath(entry) for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry]
    # Reloaders start the app again from `orig_argv`, and pickle looks for its classes in `__main__`.
    sys.orig_argv = list(command)
    main_module = sys.modules["__main__"] = type(sys)("__main__")
    if command[1] == "-m":
        sys.argv = list(command[2:])
        sys.path.insert(0, os.getcwd())
        # It is what `python -m` itself calls. The public function would put our `__main__` back when it returns.
        runpy._run_module_as_main(command[2])  # type: ignore[attr-defined]
    else:
        sys.argv = list(command[1:])
        script = main_module.__file__ = os.path.abspath(command[1])
        sys.path.insert(0, os.path.dirname(script))
        with open(script, "rb") as file:
            code = compile(file.read(), script, "exec")
        exec(code, vars(main_module))


def _serve_forks(requests: socket.socket, preload: list[str]) -> socket.socket:
    """Returns only in a fork, with that fork's lifeline."""
    try:
        for module in preload:
            __import__(module)
        if threading.active_count() > 1:
            raise RuntimeError("a module started a thread as it was imported, and a fork would not have that thread")
    except Exception as error:  # noqa: BLE001 - an ordinary exit would wait for such a thread
        sys.excepthook(type(error), error, error.__traceback__)
        os._exit(1)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # A collection in a fork would touch, and so copy, every page that it shares with us.
    gc.freeze()
    requests.sendall(b"+")
    while lifelines := socket.recv_fds(requests, 1, 1)[1]:
        if os.fork() == 0:
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return socket.socket(fileno=lifelines[0])
        os.close(lifelines[0])
    sys.exit()


def _renumber(descriptors: list[int], numbers: list[int]) -> None:
    # Out of the way first, since one may have the number that another is to get.
    moved = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, max(numbers) + 1) for descriptor in descriptors]
    for descriptor in descriptors:
        os.close(descriptor)
    for descriptor, number in zip(moved, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)


def _supervise(program: int, lifeline: socket.socket, grace_seconds: float, scratch: str) -> None:
    exited = threading.Event()

    def reap() -> None:
        # Orphans too: one that nobody reaps would look alive to whoever waits for it.
        with suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                if pid == program:
                    with suppress(OSError):
                        lifeline.sendall(NUMBER.pack(os.waitstatus_to_exitcode(status)))
                    exited.set()

    with suppress(OSError):
        lifeline.sendall(NUMBER.pack(os.getpid()) + NUMBER.pack(program))
    (reaping := threading.Thread(target=reap, daemon=True)).start()
    with suppress(OSError):
        lifeline.recv(1)
    if not exited.wait(grace_seconds):
        with suppress(OSError):
            os.kill(program, signal.SIGKILL)
        exited.wait()
    _kill_descendants(program, reaping)
    if scratch:
        import shutil

        if os.path.exists(script := f"{scratch}/{CLEAN_UP}"):  # noqa: PTH110
            os.spawnv(os.P_WAIT, "/bin/sh", ["sh", script])
        shutil.rmtree(scratch, ignore_errors=True)
        # The folder of all scratch folders goes with the last of them.
        with suppress(OSError):
            os.rmdir(os.path.dirname(scratch))
    os._exit(0)


def _kill_descendants(program: int, reaping: threading.Thread) -> None:
    """Again and again, since one may fork while the others are being killed. `reaping` ends once no child is left."""
    while portable.has_family() and ((family := portable.family_of(os.getpid(), program)) or reaping.is_alive()):
        for member in family:
            with suppress(OSError):
                os.kill(member, signal.SIGKILL)
        if reaping.is_alive():
            reaping.join(0.2)
        else:
            time.sleep(0.005)


if __name__ == "__main__":
    main(sys.argv[1:])
