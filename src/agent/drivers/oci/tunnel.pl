# The sandbox's end of the tunnel. tunnel-channel.ts describes the frames, which come on standard input and
# leave on standard output. It is Perl because every Debian host has that, and it takes a few megabytes of the
# sandbox's memory limit where Node takes fifty. No module is mounted, so Linux's constants are written out.
use v5.20;

my ($OPEN, $DATA, $END, $RESET, $CREDIT) = 1 .. 5;
my $HEADER_BYTES = 9;
my ($WINDOW_BYTES) = @ARGV;
my ($AF_INET, $AF_INET6, $SOCK_STREAM, $SOCK_NONBLOCK) = (2, 10, 1, 2048);
my ($SOL_SOCKET, $SO_ERROR, $IPPROTO_TCP, $TCP_NODELAY, $SHUT_WR) = (1, 4, 6, 1, 1);
my ($EAGAIN, $EPIPE, $ECONNRESET, $EINPROGRESS) = (11, 32, 104, 115);

my %channels;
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

# Tries the channel's next address. A workload that listens on "localhost" may have taken either.
sub dial {
  my ($id, $channel) = @_;
  while (my $address = shift @{ $channel->{addresses} }) {
    socket(my $socket, unpack("S", $address), $SOCK_STREAM | $SOCK_NONBLOCK, 0) or next;
    setsockopt($socket, $IPPROTO_TCP, $TCP_NODELAY, 1);
    next unless connect($socket, $address) or $! == $EINPROGRESS;
    return $channel->{socket} = $socket;
  }
  reset_channel($id);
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
  elsif ($error)                                    { return dial($id, $channel) }
  delete $channel->{addresses};
  send_frame($CREDIT, $id, $WINDOW_BYTES);
}

sub read_frames {
  sysread(STDIN, $input, 4 * $WINDOW_BYTES, length $input) or exit;
  while (length $input >= $HEADER_BYTES) {
    my ($type, $id, $value) = unpack("C N N", $input);
    my $size = $HEADER_BYTES + ($type == $DATA ? $value : 0);
    last if length $input < $size;
    my $body = substr(substr($input, 0, $size, ""), $HEADER_BYTES);
    if ($type == $OPEN) {
      my @addresses = (pack("S n C4 x8", $AF_INET, $value, 127, 0, 0, 1), pack("S n x19 C x4", $AF_INET6, $value, 1));
      dial($id, $channels{$id} = { addresses => \@addresses, credit => $WINDOW_BYTES, unwritten => "", written => 0 });
    }
    my $channel = $channels{$id} or next;
    if    ($type == $DATA)   { $channel->{unwritten} .= $body }
    elsif ($type == $CREDIT) { $channel->{credit} += $value }
    elsif ($type == $END)    { $channel->{ending} = 1 }
    elsif ($type == $RESET)  { delete $channels{$id} }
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
  read_socket($id, $channel) if $readable;
  $channel->{ended} ||= shutdown($channel->{socket}, $SHUT_WR) || 1 if $channel->{ending} and !length $channel->{unwritten};
  return unless $channel->{drained};
  if    ($channel->{ended})  { delete $channels{$id} }
  elsif ($channel->{broken}) { reset_channel($id) }
}

while (1) {
  my ($readable, $writable) = ("", "");
  vec($readable, fileno STDIN, 1) = 1;
  for my $channel (values %channels) {
    my $number = fileno $channel->{socket};
    vec($readable, $number, 1) = 1 if $channel->{credit} and !$channel->{drained} and !$channel->{addresses};
    vec($writable, $number, 1) = 1 if $channel->{addresses} or length $channel->{unwritten};
  }
  next if select($readable, $writable, undef, undef) < 0;
  # Noted first, since a socket that the frames open may get the number of one that they close.
  my @served = map { [$_, fileno $channels{$_}{socket}] } keys %channels;
  read_frames() if vec($readable, fileno STDIN, 1);
  for (@served) {
    my ($id, $number) = @$_;
    serve($id, $channels{$id}, vec($readable, $number, 1), vec($writable, $number, 1)) if $channels{$id};
  }
  # The agent always reads, so this never waits for long.
  substr($output, 0, syswrite(STDOUT, $output) // exit, "") while length $output;
}
