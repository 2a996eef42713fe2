cases:
  - name: low-stock
    run:
      - low_stock
    input: Which products are low on stock?
    replies:
      - text: Let me look at the catalogue.
        calls:
          - tool: low_stock
            args:
              at_most: 5
        request: 6eaa65b2-304b7e4b-061da8c3
      - text: |-
          Restock the **Moss teapot** first.

          | Product | Code | Price | Left |
          |---|---|--:|--:|
          | Moss teapot | `TEA-01` | €68.00 | 0 |
          | Dinner plate | `PLT-01` | €28.00 | 2 |
          | Espresso cup | `MUG-02` | €16.00 | 4 |
          | Salt cellar | `BWL-02` | €14.00 | 5 |
        request: 6eaa65b2-304b7e4b-3bbb7bd6
    answers: []
    expect:
      calls:
        - tool: low_stock
          args:
            at_most: 5
          result:
            - sku: TEA-01
              name: Moss teapot
              price: '68.00'
              stock: '0'
            - sku: PLT-01
              name: Dinner plate
              price: '28.00'
              stock: '2'
            - sku: MUG-02
              name: Espresso cup
              price: '16.00'
              stock: '4'
            - sku: BWL-02
              name: Salt cellar
              price: '14.00'
              stock: '5'
      text: |-
        Restock the **Moss teapot** first.

        | Product | Code | Price | Left |
        |---|---|--:|--:|
        | Moss teapot | `TEA-01` | €68.00 | 0 |
        | Dinner plate | `PLT-01` | €28.00 | 2 |
        | Espresso cup | `MUG-02` | €16.00 | 4 |
        | Salt cellar | `BWL-02` | €14.00 | 5 |
    results:
      - tool: low_stock
        args:
          at_most: 5
        result:
          - sku: TEA-01
            name: Moss teapot
            price: '68.00'
            stock: '0'
          - sku: PLT-01
            name: Dinner plate
            price: '28.00'
            stock: '2'
          - sku: MUG-02
            name: Espresso cup
            price: '16.00'
            stock: '4'
          - sku: BWL-02
            name: Salt cellar
            price: '14.00'
            stock: '5'
