# The mailer gets a subject and one address for each event that -m names.
. "$CONFORMANCE/objects.sh"
printf '#!/bin/sh\necho "$1 [$2] $3" >>%s/mail\n' "$PWD" >mailer
chmod +x mailer
set_global "mailer=$PWD/mailer" administrator_mail=none
settle
quiet qsub -sync y -m be -M a@example.org,b@example.org -b y true
quiet qsub -m a -t 2 -l h_rt=1 -b y sleep 100
quiet qsub -m a -o /no/such -b y true
await '[[ $(wc -l <mail) == 6 ]]'
sort mail
