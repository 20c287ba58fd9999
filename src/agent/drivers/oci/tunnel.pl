# The sandbox's end of the tunnel. tunnel-channel.ts describes the frames, which come on standard input and
# leave on standard output. It is Perl because every Debian host has that, and it takes a few megabytes of the
# sandbox's memory limit where Node takes fifty. No module is mounted, so Linux's constants are written out.
use v5.20;

my ($OPEN, $DATA, $END, $RESET, $CREDIT, $LISTEN, $ACCEPTED, $DNS) = 1 .. 8;
my $HEADER_BYTES = 9;
my ($WINDOW_BYTES) = @ARGV;
my ($AF_INET, $AF_INET6, $SOCK_STREAM, $SOCK_DGRAM, $SOCK_NONBLOCK) = (2, 10, 1, 2, 2048);
my ($SOL_SOCKET, $SO_ERROR, $IPPROTO_TCP, $TCP_NODELAY, $SHUT_WR) = (1, 4, 6, 1, 1);
my ($SO_REUSEADDR, $SO_LINGER, $SOL_IP, $SO_ORIGINAL_DST, $F_SETFL) = (2, 13, 0, 80, 4);
my ($EAGAIN, $EPIPE, $ECONNRESET, $EINPROGRESS) = (11, 32, 104, 115);
my ($DNS_PORT, $DNS_BYTES_MAX, $ADDRESS_BYTES, $BACKLOG) = (53, 1024, 16, 1024);
my $OUTBOUND_IDS = 2**31;
my $REDIAL_SECONDS = 0.05;

my %channels;
# For each port, the ids of the channels that are not connected yet. Only the first is being dialled.
my %queues;
my ($listener, $resolver, $accepted);
my ($input, $output) = ("", "");
$SIG{PIPE} = "IGNORE";

sub send_frame {
  my ($type, $id, $value, $body) = @_;
  $output .= pack("C N N", $type, $id, $value) . ($body // "");
}

sub reset_channel {
  my ($id) = @_;
  delete $channels{$id};
  send_frame($RESET, $id, 0);
}

sub bound_socket {
  my ($type, $port) = @_;
  socket(my $socket, $AF_INET, $type | $SOCK_NONBLOCK, 0) or return;
  setsockopt($socket, $SOL_SOCKET, $SO_REUSEADDR, 1);
  return bind($socket, pack("S n C4 x8", $AF_INET, $port, 127, 0, 0, 1)) ? $socket : undef;
}

# A port that the workload has taken stays the workload's.
sub start_listening {
  my ($port) = @_;
  $resolver = bound_socket($SOCK_DGRAM,  $DNS_PORT);
  $listener = bound_socket($SOCK_STREAM, $port);
  undef $listener unless $listener and listen($listener, $BACKLOG);
  send_frame($LISTEN, 0, $listener && $resolver ? 1 : 0);
}

# While this is on, closing the socket resets the connection, also if this process is killed. So a program
# cannot take half a download for a whole one.
sub reset_on_close {
  my ($socket, $on) = @_;
  setsockopt($socket, $SOL_SOCKET, $SO_LINGER, pack("i i", $on, 0));
}

sub accept_connection {
  accept(my $socket, $listener) or return;
  my $destination = getsockopt($socket, $SOL_IP, $SO_ORIGINAL_DST) or return;
  fcntl($socket, $F_SETFL, $SOCK_NONBLOCK);
  setsockopt($socket, $IPPROTO_TCP, $TCP_NODELAY, 1);
  reset_on_close($socket, 1);
  my $id = $OUTBOUND_IDS + ++$accepted % $OUTBOUND_IDS;
  $channels{$id} = { socket => $socket, credit => $WINDOW_BYTES, unwritten => "", written => 0 };
  send_frame($ACCEPTED, $id, 6, substr($destination, 2, 6));
  send_frame($CREDIT, $id, $WINDOW_BYTES);
}

sub read_query {
  my $sender = recv($resolver, my $query, $DNS_BYTES_MAX, 0) or return;
  send_frame($DNS, 0, $ADDRESS_BYTES + length $query, pack("a$ADDRESS_BYTES", $sender) . $query);
}

# Tries the channel's next address. A workload that listens on "localhost" may have taken either.
sub dial {
  my ($id, $channel) = @_;
  $channel->{waited} = 0;
  for (; my $address = $channel->{addresses}[0]; shift @{ $channel->{addresses} }) {
    socket(my $socket, unpack("S", $address), $SOCK_STREAM | $SOCK_NONBLOCK, 0) or next;
    setsockopt($socket, $IPPROTO_TCP, $TCP_NODELAY, 1);
    next unless connect($socket, $address) or $! == $EINPROGRESS;
    return $channel->{socket} = $socket;
  }
  reset_channel($id);
}

# A workload's backlog may hold as few as five connections. The kernel drops the rest, and tries them again all at
# once after 1, 3 and 7 seconds, so most of a crowd would never get in. So they are dialled one at a time, and one
# that keeps others waiting is dialled afresh.
sub dial_in_turn {
  my ($port, $seconds_passed) = @_;
  for (my $queue = $queues{$port}; @$queue; shift @$queue) {
    my $id      = $queue->[0];
    my $channel = $channels{$id};
    next unless $channel and $channel->{addresses};
    $channel->{waited} += $seconds_passed if @$queue > 1;
    dial($id, $channel) if !$channel->{socket} or $channel->{waited} >= $REDIAL_SECONDS;
    return if $channels{$id};
  }
  delete $queues{$port};
}

# The kernel reports a reset only once. If another call gets that report, a read later sees a clean end.
sub note_broken {
  my ($channel, $error) = @_;
  $channel->{broken} = 1;
  $channel->{was_reset} = 1 if $error == $ECONNRESET;
}

sub finish_dialling {
  my ($id, $channel) = @_;
  my $error = unpack("i", getsockopt($channel->{socket}, $SOL_SOCKET, $SO_ERROR));
  # These two mean that the workload has accepted the connection, and closed it already.
  if    ($error == $ECONNRESET or $error == $EPIPE) { note_broken($channel, $error) }
  elsif ($error)                                    { shift @{ $channel->{addresses} }; return dial($id, $channel) }
  delete $channel->{addresses};
  send_frame($CREDIT, $id, $WINDOW_BYTES);
}

sub read_frames {
  sysread(STDIN, $input, 4 * $WINDOW_BYTES, length $input) or exit;
  while (length $input >= $HEADER_BYTES) {
    my ($type, $id, $value) = unpack("C N N", $input);
    my $size = $HEADER_BYTES + ($type == $DATA || $type == $DNS ? $value : 0);
    last if length $input < $size;
    my $body = substr(substr($input, 0, $size, ""), $HEADER_BYTES);
    if ($type == $OPEN) {
      my @addresses = (pack("S n C4 x8", $AF_INET, $value, 127, 0, 0, 1), pack("S n x19 C x4", $AF_INET6, $value, 1));
      $channels{$id} = { addresses => \@addresses, credit => $WINDOW_BYTES, unwritten => "", written => 0 };
      push @{ $queues{$value} }, $id;
    }
    start_listening($value) if $type == $LISTEN;
    send($resolver, substr($body, $ADDRESS_BYTES), 0, substr($body, 0, $ADDRESS_BYTES)) if $type == $DNS;
    my $channel = $channels{$id} or next;
    if    ($type == $DATA)   { $channel->{unwritten} .= $body }
    elsif ($type == $CREDIT) { $channel->{credit} += $value }
    elsif ($type == $END)    { $channel->{ending} = 1 }
    next unless $type == $RESET;
    # A host that has finished its answer need not read on, and the program still gets all of that answer.
    if   ($id >= $OUTBOUND_IDS and $channel->{ending}) { $channel->{drained} = 1 }
    else                                               { delete $channels{$id} }
  }
}

sub write_socket {
  my ($id, $channel) = @_;
  my $count = syswrite($channel->{socket}, $channel->{unwritten});
  return if !defined $count and $! == $EAGAIN;
  # The workload has closed the connection, but its answer may be unread yet.
  note_broken($channel, $! + 0) unless defined $count;
  $channel->{written} += length substr($channel->{unwritten}, 0, $count // length $channel->{unwritten}, "");
  return if $channel->{written} < $WINDOW_BYTES / 2;
  send_frame($CREDIT, $id, $channel->{written});
  $channel->{written} = 0;
}

sub read_socket {
  my ($id, $channel) = @_;
  my $count = sysread($channel->{socket}, my $bytes, $channel->{credit});
  return $! == $EAGAIN || reset_channel($id) unless defined $count;
  return reset_channel($id) if !$count and $channel->{was_reset};
  $channel->{credit} -= $count;
  $channel->{drained} = !$count;
  send_frame($count ? $DATA : $END, $id, $count, $bytes);
}

sub serve {
  my ($id, $channel, $readable, $writable) = @_;
  return $writable && finish_dialling($id, $channel) if $channel->{addresses};
  write_socket($id, $channel) if length $channel->{unwritten};
  read_socket($id, $channel) if $readable and !$channel->{drained};
  if ($channel->{ending} and !$channel->{ended} and !length $channel->{unwritten}) {
    reset_on_close($channel->{socket}, 0) if $id >= $OUTBOUND_IDS;
    shutdown($channel->{socket}, $SHUT_WR);
    $channel->{ended} = 1;
  }
  return unless $channel->{drained};
  if    ($channel->{ended})  { delete $channels{$id} }
  elsif ($channel->{broken}) { reset_channel($id) }
}

while (1) {
  my ($readable, $writable) = ("", "");
  vec($readable, fileno $_, 1) = 1 for grep { $_ } \*STDIN, $listener, $resolver;
  my @served = map { [$_, fileno $channels{$_}{socket}] } grep { $channels{$_}{socket} } keys %channels;
  for (@served) {
    my ($channel, $number) = ($channels{ $_->[0] }, $_->[1]);
    vec($readable, $number, 1) = 1 if $channel->{credit} and !$channel->{drained} and !$channel->{addresses};
    vec($writable, $number, 1) = 1 if $channel->{addresses} or length $channel->{unwritten};
  }
  my ($ready, $seconds_left) = select($readable, $writable, undef, %queues ? $REDIAL_SECONDS : undef);
  next if $ready < 0;
  my $seconds_passed = %queues ? $REDIAL_SECONDS - $seconds_left : 0;
  accept_connection() if $listener and vec($readable, fileno $listener, 1);
  read_query() if $resolver and vec($readable, fileno $resolver, 1);
  read_frames() if vec($readable, fileno STDIN, 1);
  for (@served) {
    my ($id, $number) = @$_;
    serve($id, $channels{$id}, vec($readable, $number, 1), vec($writable, $number, 1)) if $channels{$id};
  }
  dial_in_turn($_, $seconds_passed) for keys %queues;
  # The agent always reads, so this never waits for long.
  substr($output, 0, syswrite(STDOUT, $output) // exit, "") while length $output;
}
