# Written as data, where the evals of /release were saved from threads.
run: [/shipping]
cases:
  - name: a started kilo counts whole
    input: {grams: 1800}
    expect:
      state: {kilos: 2, euros: 7.0}
  - name: the lightest parcel
    input: {grams: 1}
    expect:
      state: {kilos: 1, euros: 5.5}
