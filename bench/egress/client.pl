# Makes COUNT requests for BYTES bytes, each on a new connection, between two marks that the server times.
use v5.20;

my ($HOST, $PORT, $COUNT, $BYTES) = @ARGV;
my ($AF_INET, $SOCK_STREAM, $READ_BYTES) = (2, 1, 256 * 1024);
my $address = pack("S n a4 x8", $AF_INET, $PORT, scalar gethostbyname($HOST) // die "cannot resolve $HOST\n");

sub get {
  my ($path, $expected) = @_;
  socket(my $socket, $AF_INET, $SOCK_STREAM, 0) or die "socket: $!\n";
  connect($socket, $address) or die "connect: $!\n";
  syswrite($socket, "GET /$path HTTP/1.1\r\nHost: $HOST\r\nConnection: close\r\n\r\n");
  my ($head, $chunk) = ("", "");
  sysread($socket, $head, $READ_BYTES, length $head) or die "no answer\n" until $head =~ /\r\n\r\n/;
  my $received = length($head) - $+[0];
  $received += sysread($socket, $chunk, $READ_BYTES) || die "cut short\n" while $received < $expected;
  die "a wrong answer\n" unless $head =~ m{^HTTP/1.1 200} and $received == $expected;
}

get("mark", 0);
get($BYTES, $BYTES) for 1 .. $COUNT;
get("mark", 0);
