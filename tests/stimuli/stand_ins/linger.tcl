# Runs an export's scripts in the order in which Linger does, and prints a line for everything that would be shown.
# Usage: tclsh linger.tcl FOLDER SUBJECT DONE, where DONE trials were run before the session was continued.
lassign $argv folder Subject done
cd $folder
fconfigure stdout -encoding utf-8
proc say args {puts [string map {\n \\n} [join $args \t]]}
proc instruct text {say instruct $text}
proc command text {say command $text}
proc selfPacedReadingItem item {say item $item $::WrongAnswer}
proc chooseItems subject {error "Linger's own rotation was left in place"}
set ResultFile stdout
set RandomOrder 1

clock clicks
source -encoding utf-8 preferences
chooseItems $Subject
if {$RandomOrder} {error "Linger would shuffle the list"}
source -encoding utf-8 introduction
$Experiment [lrange $ActiveItems $done end]
source -encoding utf-8 conclusion
say clock [expr {([clock clicks] / $ClockRes - [clock milliseconds]) / 1000.0}]
