awk -F, '$2 == "paid" { sum += $1 } END { print sum }' orders.csv > total.txt
