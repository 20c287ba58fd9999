/**
 * Starts one command. Node cannot make a terminal or set a user's groups, and what it calls pipes are sockets,
 * which a command cannot open again as /dev/stdout.
 *
 * Descriptor 3 is a socket to the guest, which first sends a length and then the settings, with a NUL after each.
 * The script answers in lines. `failed STEP ERRNO` can come at any point before the command runs.
 *
 * - With pipes, it says `pipes IN OUT ERR`, waits for a byte while the guest opens those descriptors through
 *   /proc, and becomes the command. That closes the socket.
 * - With a terminal, it says `started PID`, and copies between its own standard streams and the terminal.
 *   The guest sends each new size as 8 bytes. The last line is `ended WAIT_STATUS`.
 */
export const LAUNCHER_SCRIPT = String.raw`
use v5.20;
my ($TIOCSCTTY, $TIOCSWINSZ, $TIOCGPTN, $TIOCSPTLCK) = (0x540E, 0x5414, 0x80045430, 0x40045431);
my ($O_RDWR, $O_NOCTTY, $O_NONBLOCK, $F_SETFD, $FD_CLOEXEC, $WNOHANG) = (2, 256, 2048, 2, 1, 1);
my ($SYS_SETSID) = @ARGV;
$0 = "berth-launcher";

open(my $guest, "+<&=", 3) or exit 1;
fcntl($guest, $F_SETFD, $FD_CLOEXEC);
my $failures = $guest;

sub fail { syswrite($failures, "failed $_[0] " . ($! + 0) . "\n"); exit 1 }

sub receive {
  my ($count, $bytes) = ($_[0], "");
  sysread($guest, $bytes, $count - length $bytes, length $bytes) or exit 1 while length $bytes < $count;
  return $bytes;
}

my ($size, $uid, $gid, $groups, $directory, $count, @rest) = unpack("(Z*)*", receive(unpack("N", receive(4))));
my @command = splice(@rest, 0, $count);

sub become_command {
  my ($in, $out, $err) = @_;
  open(STDIN, "<&", $in) && open(STDOUT, ">&", $out) && open(STDERR, ">&", $err) or fail("streams");
  # When memory runs out, the kernel then kills a command before the guest, whose end would be the sandbox's.
  if (open(my $score, ">", "/proc/self/oom_score_adj")) { syswrite($score, "1000") }
  if (length $uid) {
    chown($uid, $gid, $in, $out, $err);
    $) = "$gid $groups";
    $( = $gid;
    ($<, $>) = ($uid, $uid);
    $< == $uid && $> == $uid && $( == $gid or fail("user");
  }
  chdir($directory) or fail("directory");
  %ENV = @rest;
  exec { $command[0] } @command;
  fail("command");
}

if (!length $size) {
  pipe(my $in, my $to_in) && pipe(my $from_out, my $out) && pipe(my $from_err, my $err) or fail("streams");
  syswrite($guest, join(" ", "pipes", map { fileno $_ } $to_in, $from_out, $from_err) . "\n");
  receive(1);
  become_command($in, $out, $err);
}

sysopen(my $master, "/dev/ptmx", $O_RDWR | $O_NOCTTY | $O_NONBLOCK) or fail("terminal");
my ($zero, $number) = (pack("i", 0)) x 2;
ioctl($master, $TIOCSPTLCK, $zero) && ioctl($master, $TIOCGPTN, $number) or fail("terminal");
sysopen(my $terminal, "/dev/pts/" . unpack("i", $number), $O_RDWR | $O_NOCTTY) or fail("terminal");
ioctl($master, $TIOCSWINSZ, my $first_size = pack("H*", $size));

pipe(my $from_child, my $to_parent) or fail("streams");
$SIG{CHLD} = sub { };
my $pid = fork() // fail("process");
if (!$pid) {
  $failures = $to_parent;
  syscall($SYS_SETSID + 0) >= 0 && ioctl($terminal, $TIOCSCTTY, 0) or fail("terminal");
  become_command($terminal, $terminal, $terminal);
}
close($to_parent);
syswrite($guest, readline($from_child) // "started $pid\n");
$0 = "berth-terminal";

sub copy_output {
  sysread($master, my $bytes, 65536) or return 0;
  substr($bytes, 0, syswrite(STDOUT, $bytes) // 0, "") while length $bytes;
  return 1;
}

sub processes_of_session {
  opendir(my $table, "/proc") or return $pid;
  return grep {
    my $stat;
    /^\d+$/ && open($stat, "<", "/proc/$_/stat") && readline($stat) =~ /\) \S \d+ \d+ $pid [^)]*$/;
  } readdir($table);
}

my $typed = "";
until (waitpid($pid, $WNOHANG)) {
  my ($readable, $writable) = ("", "");
  vec($readable, fileno $_, 1) = 1 for $master, $guest;
  length $typed ? (vec($writable, fileno $master, 1) = 1) : (vec($readable, 0, 1) = 1);
  # The timeout catches a command that ended just before this call, whose signal was missed.
  select($readable, $writable, undef, 1) > 0 or next;
  copy_output() if vec($readable, fileno $master, 1);
  sysread(STDIN, $typed, 1024) // next or exit 1 if vec($readable, 0, 1);
  substr($typed, 0, syswrite($master, $typed) // 0, "") if length $typed;
  if (vec($readable, fileno $guest, 1)) {
    ioctl($master, $TIOCSWINSZ, my $new_size = receive(8));
    # gVisor neither signals a change of size nor says which job is in the foreground, so every job is told.
    kill("WINCH", processes_of_session());
  }
}
my $status = $?;
# A terminal holds less than this many reads. The limit is for a background job that keeps writing.
for (1 .. 256) { copy_output() or last }
syswrite($guest, "ended $status\n");
`;
