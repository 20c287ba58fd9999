import { PERL_COMMAND, TOOLS } from "../perl.js";

const [SYS_SENDMSG, SYS_RECVMSG] = process.arch === "x64" ? [46, 47] : [211, 212];

/** `message` gives Linux's `struct msghdr` for one byte and three descriptors, in the two buffers that it fills. */
const SHARED = String.raw`
use v5.20;
my ($AF_UNIX, $AF_INET, $SOCK_STREAM, $SOL_SOCKET, $SCM_RIGHTS) = (1, 2, 1, 1, 1);
my ($byte, $control, $vector);
sub message {
  $byte = pack("C", 0);
  $control = pack("Q i i i3 x4", 28, $SOL_SOCKET, $SCM_RIGHTS, @_);
  $vector = pack("P Q", $byte, 1);
  return pack("x16 P Q P Q x8", $vector, 1, $control, length $control);
}
sub address { pack("S", $AF_UNIX) . "\0berth-sudo-$_[0]" }
sub quit { print STDERR "sudo: $_[0]\n"; exit 1 }
`;

/**
 * The program `sudo`. It sends the guest its process id, directory, arguments and variables, with a NUL after each.
 * The guest starts `RUNNER_SCRIPT`, which connects back and is handed the standard streams. After that, each byte
 * to the runner is a signal to pass on, and the one byte from it is the exit status.
 */
export function sudoScript(guestPort: number): string {
  return String.raw`#!${TOOLS}/busybox sh
PERL_BADLANG=0 exec ${PERL_COMMAND.join(" ")} -x "$0" "$@"
#!perl
${SHARED}
delete $ENV{PERL_BADLANG};
my ($listener, $guest, $runner);
socket($listener, $AF_UNIX, $SOCK_STREAM, 0) && bind($listener, address($$)) && listen($listener, 1)
  && socket($guest, $AF_INET, $SOCK_STREAM, 0) && connect($guest, pack("S n C4 x8", $AF_INET, ${guestPort}, 127, 0, 0, 1))
  or quit("cannot reach the guest: $!");
$SIG{ALRM} = sub { quit("the guest did not start the command") };
alarm 60;
my $body = join("", map { "$_\0" } $$, readlink("/proc/self/cwd"), $<, scalar @ARGV, @ARGV, %ENV);
my $request = "POST /sudo HTTP/1.0\r\nContent-Length: " . length($body) . "\r\n\r\n$body";
substr($request, 0, syswrite($guest, $request) // quit("cannot reach the guest: $!"), "") while length $request;
my ($head, $refusal) = split(/\r\n\r\n/, do { local $/; readline $guest }, 2);
exit 0 if $head =~ /^\S+ 204/;
quit($refusal) if $head !~ /^\S+ 200/;

for my $signal ([HUP => 1], [INT => 2], [QUIT => 3], [USR1 => 10], [USR2 => 12], [TERM => 15], [WINCH => 28]) {
  $SIG{$signal->[0]} = sub { syswrite($runner, chr $signal->[1]) };
}
accept($runner, $listener) && syscall(${SYS_SENDMSG}, fileno $runner, my $sent = message(0, 1, 2), 0) > 0
  or quit("cannot hand over the streams: $!");
alarm 0;
my $status;
1 until defined sysread($runner, $status, 1) or $! != 4;
exit(length $status ? ord $status : 1);
`;
}

/** Runs one command for `sudo`. Its settings come on the standard input, with a NUL after each. */
export const RUNNER_SCRIPT = String.raw`${SHARED}
$0 = "berth-sudo";
my ($caller, $uid, $gid, $groups, $directory, $count, @rest) = unpack("(Z*)*", do { local $/; readline STDIN });
my @command = splice(@rest, 0, $count);
my $sudo;
socket($sudo, $AF_UNIX, $SOCK_STREAM, 0) && connect($sudo, address($caller))
  && syscall(${SYS_RECVMSG}, fileno $sudo, my $received = message(-1, -1, -1), 0) > 0 or exit 1;
my ($in, $out, $err) = unpack("x16 i3", $control);
open(my $from, "<&=", $in) && open(my $to, ">&=", $out) && open(my $errors, ">&=", $err) or exit 1;

my $pid = fork() // exit 1;
if (!$pid) {
  setpgrp(0, 0);
  open(STDIN, "<&", $from) && open(STDOUT, ">&", $to) && open(STDERR, ">&", $errors) or exit 1;
  if (open(my $score, ">", "/proc/self/oom_score_adj")) { syswrite($score, "1000") }
  $) = "$gid $groups";
  $( = $gid;
  ($<, $>) = ($uid, $uid);
  $< == $uid && $> == $uid && $( == $gid or quit("cannot change the user: $!");
  chdir($directory) or quit("cannot enter $directory: $!");
  %ENV = @rest;
  exec { $command[0] } @command;
  quit("$command[0]: " . ($! == 2 ? "command not found" : $!));
}
setpgrp($pid, $pid);
close($_) for $from, $to, $errors;

my $relay = fork();
if (defined $relay && !$relay) {
  my $signal;
  kill(ord $signal, -$pid) while sysread($sudo, $signal, 1);
  # The caller was killed, and could not pass that on.
  kill("KILL", -$pid);
  exit;
}
waitpid($pid, 0);
my $status = $? & 127 ? 128 + ($? & 127) : $? >> 8;
kill("KILL", $relay) && waitpid($relay, 0) if $relay;
syswrite($sudo, chr $status);
`;
