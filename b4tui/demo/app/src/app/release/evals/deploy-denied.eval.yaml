cases:
  - name: deploy-denied
    input: Deploy to production
    replies:
      - text: I'll deploy the current version to **production**.
        calls:
          - tool: deploy
            args:
              environment: production
        request: 6eaa65b2-304b7e4b-6b3341a2
      - text: |-
          That was **denied**, so it did not run. Ask again whenever you like.

          ```
          [B4_E3001] Permission denied by user: tool deploy
          The user's reason: Not before Monday
          ```
        request: 6eaa65b2-304b7e4b-d81106ba
    answers:
      - tool: deploy
        answer: deny
        reason: Not before Monday
    expect:
      calls:
        - tool: deploy
          args:
            environment: production
          result: |-
            [B4_E3001] Permission denied by user: tool deploy
            The user's reason: Not before Monday
          status: denied
      text: |-
        That was **denied**, so it did not run. Ask again whenever you like.

        ```
        [B4_E3001] Permission denied by user: tool deploy
        The user's reason: Not before Monday
        ```
