# load.pl NAME MIB SECONDS: a task of known size.
# It takes the memory and makes the file NAME.ready. Once the file `go` exists it burns that much CPU
# time by its own clock, makes NAME.done, and holds the memory until `stop` exists.
# Each file holds the CPU time that it has used so far.
my ($name, $mib, $seconds) = @ARGV;
sub cpu { my @times = times; $times[0] + $times[1] }
sub await { select undef, undef, undef, 0.5 until -e $_[0] }
sub tell_that { open my $file, '>', "$name.$_[0]" or die $!; print $file cpu() }

vec(my $held, $mib * 2**20 - 1, 8) = 1;
tell_that 'ready';
await 'go';
my $end = cpu() + $seconds;
while (cpu() < $end) { my $count; $count++ for 1 .. 2e4 }
tell_that 'done';
await 'stop';
