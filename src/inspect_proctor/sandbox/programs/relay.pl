# This program carries the connections to a container's proxy port over standard input and output.
# A frame is a connection's number, a length, and that many bytes. An empty frame closes the
# connection.
use strict;
use IO::Select;
use IO::Socket::INET;

$0 = "proxy";
$SIG{PIPE} = "IGNORE";
$| = 1;
binmode STDIN;
binmode STDOUT;

my @options = (LocalAddr => "127.0.0.1", Listen => 1024, ReuseAddr => 1);
my $server = IO::Socket::INET->new(@options, LocalPort => 3128) || IO::Socket::INET->new(@options);
print $server->sockport, " $$\n";

my $last_number = 0;
my $input = "";    # This holds the start of a frame whose rest has not arrived.
my %number_of;     # This has each client's number, and the other three are keyed by that number.
my (%client, %unsent, %closing);

sub accept_client {
    my $handle = $server->accept or return;
    $handle->blocking(0);
    $handle->setsockopt(6, 1, 1);    # This sets TCP_NODELAY.
    my $number = ++$last_number;
    $client{$number} = $handle;
    $number_of{$handle} = $number;
    $unsent{$number} = "";
}

sub close_client {
    my $number = shift;
    delete $number_of{$client{$number}};
    close $client{$number};
    delete $client{$number};
    delete $unsent{$number};
    delete $closing{$number};
}

sub read_client {
    my $number = shift;
    sysread $client{$number}, my $data, 65536;
    print pack("NN", $number, length $data), $data;
    close_client($number) unless length $data;
}

sub write_client {
    my $number = shift;
    my $sent = syswrite $client{$number}, $unsent{$number}, 262144;
    substr($unsent{$number}, 0, $sent, "") if $sent;
}

# Queues each complete frame on standard input for its client, and exits when the input ends.
sub read_frames {
    sysread(STDIN, $input, 262144, length $input) or exit;
    while (length($input) >= 8) {
        my ($number, $size) = unpack "NN", $input;
        last if length($input) < 8 + $size;
        my $frame = substr($input, 0, 8 + $size, "");
        next unless $client{$number};
        if ($size) {
            $unsent{$number} .= substr($frame, 8);
        } else {
            $closing{$number} = 1;
        }
    }
}

while (1) {
    my @with_unsent = grep { length $unsent{$_} } keys %client;
    my $readers = IO::Select->new(\*STDIN, $server, values %client);
    my $writers = IO::Select->new(@client{@with_unsent});
    my ($readable, $writable) = IO::Select::select($readers, $writers, undef);
    for my $handle (@$readable) {
        if ($handle == $server) {
            accept_client();
        } elsif ($number_of{$handle}) {
            read_client($number_of{$handle});
        } elsif ($handle == \*STDIN) {
            read_frames();
        }
    }
    for my $handle (@$writable) {
        write_client($number_of{$handle}) if $number_of{$handle};
    }
    for my $number (keys %closing) {
        close_client($number) unless length $unsent{$number};
    }
}
