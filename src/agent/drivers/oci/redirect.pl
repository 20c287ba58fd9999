# Has the sandbox's kernel hand TCP to any port of the addresses that stand for names to the tunnel's one port.
# So the tunnel need not listen on port 80 or any other that a workload may want.
# It sets the table `nat` as iptables would, which both Linux and gVisor understand, and needs no program of the image.
use v5.20;

my ($NETWORK, $MASK, $PORT) = @ARGV;
my ($AF_INET, $SOCK_RAW, $IPPROTO_IP, $IPPROTO_TCP, $IPPROTO_RAW) = (2, 3, 0, 6, 255);
my ($IPT_SO_SET_REPLACE, $ACCEPT, $NF_NAT_RANGE_PROTO_SPECIFIED) = (64, -2, 2);
my ($PREROUTING, $INPUT, $OUTPUT, $POSTROUTING) = (0, 1, 3, 4);
my ($ENTRY_BYTES, $TARGET_HEADER_BYTES, $COUNTER_BYTES) = (112, 32, 16);

# A struct ipt_entry, followed by its target.
sub entry {
  my ($name, $data, $protocol, $address, $mask) = @_;
  my $target = pack("S a30", $TARGET_HEADER_BYTES + length $data, $name) . $data;
  my @destination = map { pack("C4", split(/\./, $_ // "0.0.0.0")) } $address, $mask;
  return pack("x4 a4 x4 a4 x64 S x6 S S x20", @destination, $protocol // 0, $ENTRY_BYTES, $ENTRY_BYTES + length $target) . $target;
}

my $to_port = pack("L L x8 n n x4", 1, $NF_NAT_RANGE_PROTO_SPECIFIED, $PORT, $PORT);

my ($hooks, @entries) = (0);
my @starts = my @ends = (0) x 5;
for my $hook ($PREROUTING, $INPUT, $OUTPUT, $POSTROUTING) {
  $hooks |= 1 << $hook;
  $starts[$hook] = length join("", @entries);
  push @entries, entry("REDIRECT", $to_port, $IPPROTO_TCP, $NETWORK, $MASK) if $hook == $OUTPUT;
  $ends[$hook] = length join("", @entries);
  push @entries, entry("", pack("l x4", $ACCEPT));
}
push @entries, entry("ERROR", pack("a32", "ERROR"));
my $table = join("", @entries);

socket(my $socket, $AF_INET, $SOCK_RAW, $IPPROTO_RAW) or die "cannot open a raw socket: $!\n";
# Linux must be told how many entries the present table has. It is either the empty one, or this one from an earlier run.
for my $present (@entries - 1, scalar @entries) {
  my $counters = "\0" x ($present * $COUNTER_BYTES);
  my $header   = pack("a32 L3 L5 L5 L P", "nat", $hooks, scalar @entries, length $table, @starts, @ends, $present, $counters);
  exit if setsockopt($socket, $IPPROTO_IP, $IPT_SO_SET_REPLACE, $header . $table);
}
die "the kernel refuses the iptables table nat with the target REDIRECT: $!\n";
