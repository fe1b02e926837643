echo $(($(paste -sd+ numbers))) > total
