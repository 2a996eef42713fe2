cases:
  - name: announcement
    input: Announce the release
    replies:
      - text: That takes two steps.
        calls:
          - tool: writeTodos
            args:
              todos:
                - content: Collect the changes
                  status: in_progress
                - content: Have the newsletter sent
                  status: pending
        request: 6eaa65b2-304b7e4b-c23370a7
      - calls:
          - tool: listDir
            args:
              path: changes
        request: ff9d8360-304b7e4b-cd1623e0
      - calls:
          - tool: readFile
            args:
              path: changes/gift-wrap.md
          - tool: readFile
            args:
              path: changes/photos.md
          - tool: readFile
            args:
              path: changes/sold-out.md
        request: ff9d8360-304b7e4b-c9ec7677
      - calls:
          - tool: writeTodos
            args:
              todos:
                - content: Collect the changes
                  status: completed
                - content: Have the newsletter sent
                  status: in_progress
        request: ff9d8360-304b7e4b-732fbbb4
      - calls:
          - tool: task
            args:
              subagent: newsletter
              input: |-
                - Gift wrapping can be added at checkout.
                - Product photos load faster on phones.
                - Sold-out pieces can no longer be put in the basket.
            replies:
              - text: The letter is ready.
                calls:
                  - tool: send_newsletter
                    args:
                      subject: New at Fern & Kiln
                      body: |-
                        Fresh from the studio:

                        - Gift wrapping can be added at checkout.
                        - Product photos load faster on phones.
                        - Sold-out pieces can no longer be put in the basket.
                request: 1119fa23-34d25cb3-ae02bd25
              - text: Sent. This shop is only a sample, so it went to `outbox.txt`.
                request: 1119fa23-34d25cb3-fe9226af
        request: f6ceda94-304b7e4b-f78c8a07
      - calls:
          - tool: writeTodos
            args:
              todos:
                - content: Collect the changes
                  status: completed
                - content: Have the newsletter sent
                  status: completed
        request: f6ceda94-304b7e4b-bfe5e8f0
      - text: Sent. This shop is only a sample, so it went to `outbox.txt`.
        request: 74c3bc7d-304b7e4b-13c4bbf9
    answers:
      - tool: send_newsletter
        answer: once
    expect:
      calls:
        - tool: writeTodos
          args:
            todos:
              - content: Collect the changes
                status: in_progress
              - content: Have the newsletter sent
                status: pending
        - tool: listDir
          args:
            path: changes
          result:
            - gift-wrap.md
            - photos.md
            - sold-out.md
        - tool: readFile
          args:
            path: changes/gift-wrap.md
          result: |
            Gift wrapping can be added at checkout.
        - tool: readFile
          args:
            path: changes/photos.md
          result: |
            Product photos load faster on phones.
        - tool: readFile
          args:
            path: changes/sold-out.md
          result: |
            Sold-out pieces can no longer be put in the basket.
        - tool: writeTodos
          args:
            todos:
              - content: Collect the changes
                status: completed
              - content: Have the newsletter sent
                status: in_progress
        - tool: task
          args:
            subagent: newsletter
            input: |-
              - Gift wrapping can be added at checkout.
              - Product photos load faster on phones.
              - Sold-out pieces can no longer be put in the basket.
          result: Sent. This shop is only a sample, so it went to `outbox.txt`.
        - tool: send_newsletter
          args:
            subject: New at Fern & Kiln
            body: |-
              Fresh from the studio:

              - Gift wrapping can be added at checkout.
              - Product photos load faster on phones.
              - Sold-out pieces can no longer be put in the basket.
        - tool: writeTodos
          args:
            todos:
              - content: Collect the changes
                status: completed
              - content: Have the newsletter sent
                status: completed
      text: Sent. This shop is only a sample, so it went to `outbox.txt`.
    results:
      - tool: send_newsletter
        args:
          subject: New at Fern & Kiln
          body: |-
            Fresh from the studio:

            - Gift wrapping can be added at checkout.
            - Product photos load faster on phones.
            - Sold-out pieces can no longer be put in the basket.
        result:
          subject: New at Fern & Kiln
          file: outbox.txt
