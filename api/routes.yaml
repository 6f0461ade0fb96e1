components:
  schemas:
    Approval:
      properties:
        id:
          type: string
        input: {}
        tool:
          type: string
      required:
        - id
        - tool
        - input
      type: object
    Changes:
      properties:
        diff:
          type: string
        files:
          items:
            properties:
              kind:
                enum:
                  - added
                  - changed
                  - removed
                type: string
              name:
                type: string
            required:
              - name
              - kind
            type: object
          type: array
        leftOut:
          items:
            properties:
              name:
                type: string
              reason:
                type: string
            required:
              - name
              - reason
            type: object
          type: array
      required:
        - files
        - diff
        - leftOut
      type: object
    Error:
      properties:
        error:
          properties:
            code:
              type: string
            issues:
              items:
                properties:
                  message:
                    type: string
                  path:
                    items:
                      type: string
                    type: array
                required:
                  - path
                  - message
                type: object
              type: array
            message:
              type: string
          required:
            - code
            - message
          type: object
      required:
        - error
      type: object
    Phase:
      properties:
        after:
          items:
            type: string
          type: array
        hasWhen:
          type: boolean
        isFanOut:
          type: boolean
        name:
          type: string
        phases:
          items:
            $ref: "#/components/schemas/Phase"
          type: array
      required:
        - name
        - after
        - hasWhen
        - isFanOut
      type: object
    Run:
      properties:
        agent:
          type: string
        answer: {}
        approvals:
          items:
            $ref: "#/components/schemas/Approval"
          type: array
        changes:
          properties:
            files:
              items:
                properties:
                  kind:
                    enum:
                      - added
                      - changed
                      - removed
                    type: string
                  name:
                    type: string
                required:
                  - name
                  - kind
                type: object
              type: array
          required:
            - files
          type: object
        conversation:
          type: string
        error:
          properties:
            message:
              type: string
            phase:
              type: string
          required:
            - message
          type: object
        files:
          items:
            properties:
              mediaType:
                type: string
              name:
                type: string
              size:
                maximum: 9007199254740991
                minimum: -9007199254740991
                type: integer
            required:
              - name
              - size
              - mediaType
            type: object
          type: array
        graph:
          items:
            $ref: "#/components/schemas/Phase"
          type: array
        leftOut:
          items:
            properties:
              name:
                type: string
              reason:
                type: string
            required:
              - name
              - reason
            type: object
          type: array
        phases:
          additionalProperties:
            enum:
              - pending
              - working
              - completed
              - failed
              - skipped
            type: string
          propertyNames:
            type: string
          type: object
        results:
          additionalProperties: {}
          propertyNames:
            type: string
          type: object
        runId:
          type: string
        startedAt:
          format: date-time
          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
          type: string
        status:
          enum:
            - queued
            - running
            - paused
            - interrupted
            - failed
            - completed
            - answered
            - step-limit
            - budget
          type: string
        steps:
          maximum: 9007199254740991
          minimum: -9007199254740991
          type: integer
        task:
          type: string
        title:
          type: string
        updatedAt:
          format: date-time
          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
          type: string
        usage:
          properties:
            cacheWriteTokens:
              type: number
            cachedInputTokens:
              type: number
            inputTokens:
              type: number
            outputTokens:
              type: number
            reasoningTokens:
              type: number
            totalTokens:
              type: number
          required:
            - inputTokens
            - outputTokens
            - totalTokens
          type: object
        user:
          type: string
        waiting:
          properties:
            doneBytes:
              maximum: 9007199254740991
              minimum: -9007199254740991
              type: integer
            message:
              type: string
            totalBytes:
              maximum: 9007199254740991
              minimum: -9007199254740991
              type: integer
          required:
            - message
          type: object
        workflow:
          type: string
      required:
        - runId
        - status
        - task
        - startedAt
        - updatedAt
      type: object
    RunHeading:
      properties:
        agent:
          type: string
        conversation:
          type: string
        error:
          properties:
            message:
              type: string
            phase:
              type: string
          required:
            - message
          type: object
        runId:
          type: string
        startedAt:
          format: date-time
          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
          type: string
        status:
          enum:
            - queued
            - running
            - paused
            - interrupted
            - failed
            - completed
            - answered
            - step-limit
            - budget
          type: string
        task:
          type: string
        title:
          type: string
        updatedAt:
          format: date-time
          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
          type: string
        user:
          type: string
        waiting:
          properties:
            doneBytes:
              maximum: 9007199254740991
              minimum: -9007199254740991
              type: integer
            message:
              type: string
            totalBytes:
              maximum: 9007199254740991
              minimum: -9007199254740991
              type: integer
          required:
            - message
          type: object
        workflow:
          type: string
      required:
        - runId
        - status
        - task
        - startedAt
        - updatedAt
      type: object
    Thread:
      properties:
        conversation:
          type: string
        id:
          type: string
        title:
          type: string
        turns:
          items:
            properties:
              agent:
                type: string
              conversation:
                type: string
              error:
                properties:
                  message:
                    type: string
                  phase:
                    type: string
                required:
                  - message
                type: object
              runId:
                type: string
              startedAt:
                format: date-time
                pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
                type: string
              status:
                enum:
                  - queued
                  - running
                  - paused
                  - interrupted
                  - failed
                  - completed
                  - answered
                  - step-limit
                  - budget
                type: string
              step:
                maximum: 9007199254740991
                minimum: -9007199254740991
                type: integer
              task:
                type: string
              title:
                type: string
              updatedAt:
                format: date-time
                pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
                type: string
              user:
                type: string
              waiting:
                properties:
                  doneBytes:
                    maximum: 9007199254740991
                    minimum: -9007199254740991
                    type: integer
                  message:
                    type: string
                  totalBytes:
                    maximum: 9007199254740991
                    minimum: -9007199254740991
                    type: integer
                required:
                  - message
                type: object
              workflow:
                type: string
            required:
              - runId
              - status
              - task
              - startedAt
              - updatedAt
            type: object
          type: array
      required:
        - id
        - title
        - turns
      type: object
    ThreadContents:
      properties:
        changedBy:
          type: string
        files:
          items:
            properties:
              cell:
                maximum: 9007199254740991
                minimum: -9007199254740991
                type: integer
              name:
                type: string
              runId:
                type: string
              size:
                maximum: 9007199254740991
                minimum: -9007199254740991
                type: integer
            required:
              - name
              - runId
            type: object
          type: array
        usage:
          properties:
            cacheWriteTokens:
              type: number
            cachedInputTokens:
              type: number
            inputTokens:
              type: number
            outputTokens:
              type: number
            reasoningTokens:
              type: number
            totalTokens:
              type: number
          required:
            - inputTokens
            - outputTokens
            - totalTokens
          type: object
        variables:
          items:
            type: string
          type: array
      required:
        - files
        - variables
        - usage
      type: object
    ThreadHeading:
      properties:
        id:
          type: string
        last:
          $ref: "#/components/schemas/RunHeading"
        title:
          type: string
      required:
        - id
        - title
        - last
      type: object
    Tool:
      properties:
        description:
          type: string
        edited:
          type: boolean
        kind:
          enum:
            - generated
            - predefined
          type: string
        name:
          type: string
        needs:
          items:
            type: string
          type: array
        packages:
          items:
            type: string
          type: array
        problem:
          type: string
        signature:
          type: string
        tags:
          items:
            type: string
          type: array
        uses:
          items:
            type: string
          type: array
        version:
          maximum: 9007199254740991
          minimum: -9007199254740991
          type: integer
      required:
        - name
        - version
        - kind
        - signature
        - description
        - tags
        - uses
        - needs
        - packages
        - edited
      type: object
    ToolVersion:
      properties:
        active:
          type: boolean
        createdAt:
          type: string
        description:
          type: string
        edited:
          type: boolean
        hasOwnDescription:
          type: boolean
        hash:
          type: string
        input:
          additionalProperties: {}
          propertyNames:
            type: string
          type: object
        needs:
          additionalProperties:
            maximum: 9007199254740991
            minimum: -9007199254740991
            type: integer
          propertyNames:
            type: string
          type: object
        origin:
          properties:
            kind:
              enum:
                - model
                - kept
                - improved
                - imported
                - submitted
                - edited
                - predefined
              type: string
            model:
              type: string
            request:
              type: string
          required:
            - kind
          type: object
        packages:
          items:
            type: string
          type: array
        results:
          items:
            properties:
              durationMs:
                type: number
              output:
                type: string
              passed:
                type: boolean
            required:
              - passed
              - output
              - durationMs
            type: object
          type: array
        signature:
          type: string
        tests:
          items: {}
          type: array
        usage:
          properties:
            calls:
              maximum: 9007199254740991
              minimum: -9007199254740991
              type: integer
            failures:
              maximum: 9007199254740991
              minimum: -9007199254740991
              type: integer
            totalMs:
              type: number
          required:
            - calls
            - failures
            - totalMs
          type: object
        uses:
          items:
            type: string
          type: array
        version:
          maximum: 9007199254740991
          minimum: -9007199254740991
          type: integer
      required:
        - description
        - signature
        - input
        - uses
        - tests
        - results
        - origin
        - createdAt
        - hash
        - version
        - active
        - edited
        - usage
      type: object
    Workflow:
      properties:
        description:
          type: string
        graph:
          items:
            $ref: "#/components/schemas/Phase"
          type: array
        input:
          additionalProperties: {}
          propertyNames:
            type: string
          type: object
        name:
          type: string
      required:
        - name
        - graph
      type: object
  securitySchemes:
    token:
      scheme: bearer
      type: http
paths:
  /v1/approvals:
    get:
      operationId: listApprovals
      parameters:
        - in: query
          name: limit
          schema:
            pattern: ^\d{1,15}$
            type: string
        - in: query
          name: before
          schema:
            pattern: ^[^\p{Cc}\p{Cs}]{1,200}$
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  approvals:
                    items:
                      properties:
                        id:
                          type: string
                        input: {}
                        runId:
                          type: string
                        tool:
                          type: string
                      required:
                        - id
                        - tool
                        - input
                        - runId
                      type: object
                    type: array
                required:
                  - approvals
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/conversations/{id}:
    delete:
      operationId: clearConversation
      parameters:
        - in: path
          name: id
          required: true
          schema:
            type: string
      responses:
        "204": {}
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
    get:
      operationId: getConversation
      parameters:
        - in: path
          name: id
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  turns:
                    items:
                      properties:
                        entries:
                          items:
                            properties:
                              call:
                                maximum: 9007199254740991
                                minimum: -9007199254740991
                                type: integer
                              kind:
                                enum:
                                  - task
                                  - reply
                                  - observation
                                  - summary
                                type: string
                              native:
                                properties:
                                  calls:
                                    items:
                                      properties:
                                        id:
                                          type: string
                                        input:
                                          type: string
                                        name:
                                          type: string
                                      required:
                                        - id
                                        - name
                                        - input
                                      type: object
                                    type: array
                                  echo:
                                    properties:
                                      data:
                                        additionalProperties:
                                          additionalProperties: {}
                                          propertyNames:
                                            type: string
                                          type: object
                                        propertyNames:
                                          type: string
                                        type: object
                                      model:
                                        type: string
                                      parts:
                                        items:
                                          properties:
                                            data:
                                              additionalProperties:
                                                additionalProperties: {}
                                                propertyNames:
                                                  type: string
                                                type: object
                                              propertyNames:
                                                type: string
                                              type: object
                                            text:
                                              type: string
                                            type:
                                              enum:
                                                - text
                                                - reasoning
                                                - call
                                              type: string
                                          required:
                                            - type
                                            - text
                                          type: object
                                        type: array
                                    required:
                                      - model
                                      - parts
                                    type: object
                                  text:
                                    type: string
                                required:
                                  - text
                                type: object
                              pictures:
                                items:
                                  properties:
                                    hash:
                                      type: string
                                    name:
                                      type: string
                                  required:
                                    - name
                                    - hash
                                  type: object
                                type: array
                              text:
                                type: string
                            required:
                              - kind
                              - text
                            type: object
                          type: array
                        runId:
                          type: string
                        step:
                          maximum: 9007199254740991
                          minimum: -9007199254740991
                          type: integer
                      required:
                        - runId
                        - entries
                      type: object
                    type: array
                required:
                  - turns
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/health:
    get:
      operationId: getHealth
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  status:
                    const: ok
                    type: string
                required:
                  - status
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
      security: []
  /v1/limits:
    get:
      operationId: getLimits
      responses:
        "200":
          content:
            application/json:
              schema:
                additionalProperties: false
                properties:
                  bodyMb:
                    default: 1
                    exclusiveMinimum: 0
                    type: number
                  concurrentRuns:
                    default: 8
                    maximum: 9007199254740991
                    minimum: 1
                    type: integer
                  perUser:
                    additionalProperties: false
                    default: {}
                    properties:
                      concurrentRuns:
                        default: 4
                        maximum: 9007199254740991
                        minimum: 1
                        type: integer
                      queuedRuns:
                        default: 20
                        maximum: 9007199254740991
                        minimum: 0
                        type: integer
                      streams:
                        default: 100
                        maximum: 9007199254740991
                        minimum: 1
                        type: integer
                      tokensPerDay:
                        anyOf:
                          - maximum: 9007199254740991
                            minimum: 1
                            type: integer
                          - type: "null"
                        default: 10000000
                    type: object
                  queuedRuns:
                    default: 100
                    maximum: 9007199254740991
                    minimum: 0
                    type: integer
                  streams:
                    default: 1000
                    maximum: 9007199254740991
                    minimum: 1
                    type: integer
                  uploadMb:
                    default: 25
                    exclusiveMinimum: 0
                    type: number
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/me:
    get:
      operationId: getCaller
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  admin:
                    type: boolean
                  user:
                    type: string
                required:
                  - admin
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/ready:
    get:
      operationId: getReadiness
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  status:
                    const: ok
                    type: string
                required:
                  - status
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
      security: []
  /v1/runs:
    get:
      operationId: listRuns
      parameters:
        - in: query
          name: limit
          schema:
            pattern: ^\d{1,15}$
            type: string
        - in: query
          name: before
          schema:
            pattern: ^[^\p{Cc}\p{Cs}]{1,200}$
            type: string
        - in: query
          name: conversation
          schema:
            pattern: ^[^\p{Cc}\p{Cs}]{1,200}$
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  runs:
                    items:
                      $ref: "#/components/schemas/RunHeading"
                    type: array
                required:
                  - runs
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
    post:
      operationId: startRun
      parameters:
        - in: header
          name: Idempotency-Key
          schema:
            maxLength: 255
            minLength: 1
            type: string
      requestBody:
        content:
          application/json:
            schema:
              additionalProperties: false
              properties:
                conversation:
                  pattern: ^[^\p{Cc}\p{Cs}]{1,200}$
                  type: string
                files:
                  default: []
                  items:
                    additionalProperties: false
                    properties:
                      data:
                        anyOf:
                          - type: string
                          - {}
                      name:
                        type: string
                    required:
                      - name
                      - data
                    type: object
                  maxItems: 100
                  type: array
                from:
                  additionalProperties: false
                  properties:
                    before:
                      type: boolean
                    runId:
                      pattern: ^[^\p{Cc}\p{Cs}]{1,200}$
                      type: string
                    step:
                      maximum: 9007199254740991
                      minimum: 1
                      type: integer
                  required:
                    - runId
                  type: object
                output:
                  additionalProperties: {}
                  properties:
                    type:
                      anyOf:
                        - enum:
                            - object
                            - array
                            - string
                            - number
                            - integer
                            - boolean
                            - "null"
                          type: string
                        - items:
                            enum:
                              - object
                              - array
                              - string
                              - number
                              - integer
                              - boolean
                              - "null"
                            type: string
                          type: array
                  type: object
                task:
                  maxLength: 1000000
                  minLength: 1
                  type: string
              required:
                - task
              type: object
          multipart/form-data:
            schema:
              properties:
                conversation:
                  pattern: ^[^\p{Cc}\p{Cs}]{1,200}$
                  type: string
                file:
                  items:
                    contentEncoding: binary
                    format: binary
                    type: string
                  maxItems: 100
                  type: array
                from:
                  additionalProperties: false
                  properties:
                    before:
                      type: boolean
                    runId:
                      pattern: ^[^\p{Cc}\p{Cs}]{1,200}$
                      type: string
                    step:
                      maximum: 9007199254740991
                      minimum: 1
                      type: integer
                  required:
                    - runId
                  type: object
                output:
                  additionalProperties: {}
                  properties:
                    type:
                      anyOf:
                        - enum:
                            - object
                            - array
                            - string
                            - number
                            - integer
                            - boolean
                            - "null"
                          type: string
                        - items:
                            enum:
                              - object
                              - array
                              - string
                              - number
                              - integer
                              - boolean
                              - "null"
                            type: string
                          type: array
                  type: object
                task:
                  maxLength: 1000000
                  minLength: 1
                  type: string
              required:
                - task
              type: object
      responses:
        "202":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/RunHeading"
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/runs/{id}:
    delete:
      operationId: deleteRun
      parameters:
        - in: path
          name: id
          required: true
          schema:
            type: string
      responses:
        "204": {}
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
    get:
      operationId: getRun
      parameters:
        - in: path
          name: id
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Run"
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/runs/{id}/attachments:
    get:
      operationId: listAttachments
      parameters:
        - in: path
          name: id
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  names:
                    items:
                      type: string
                    type: array
                required:
                  - names
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/runs/{id}/cancel:
    post:
      operationId: cancelRun
      parameters:
        - in: path
          name: id
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/RunHeading"
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/runs/{id}/changes:
    get:
      operationId: getChanges
      parameters:
        - in: query
          name: run
          schema:
            pattern: ^[^\p{Cc}\p{Cs}]{1,200}$
            type: string
        - in: path
          name: id
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Changes"
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/runs/{id}/changes/apply:
    post:
      operationId: applyChanges
      parameters:
        - in: query
          name: run
          schema:
            pattern: ^[^\p{Cc}\p{Cs}]{1,200}$
            type: string
        - in: path
          name: id
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  files:
                    items:
                      properties:
                        kind:
                          enum:
                            - added
                            - changed
                            - removed
                          type: string
                        name:
                          type: string
                      required:
                        - name
                        - kind
                      type: object
                    type: array
                required:
                  - files
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/runs/{id}/events:
    get:
      operationId: streamEvents
      parameters:
        - in: query
          name: after
          schema:
            pattern: ^\d{1,15}$
            type: string
        - in: query
          name: wait
          schema:
            type: string
        - in: path
          name: id
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            text/event-stream: {}
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/runs/{id}/files/{name}:
    get:
      operationId: getFile
      parameters:
        - in: query
          name: run
          schema:
            pattern: ^[^\p{Cc}\p{Cs}]{1,200}$
            type: string
        - in: query
          name: cell
          schema:
            pattern: ^\d{1,15}$
            type: string
        - in: path
          name: id
          required: true
          schema:
            type: string
        - in: path
          name: name
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/octet-stream: {}
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/runs/{id}/phases/{path}:
    get:
      operationId: getPhaseResult
      parameters:
        - in: path
          name: id
          required: true
          schema:
            type: string
        - in: path
          name: path
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  result: {}
                required:
                  - result
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/runs/{id}/resume:
    post:
      operationId: resumeRun
      parameters:
        - in: header
          name: Idempotency-Key
          schema:
            maxLength: 255
            minLength: 1
            type: string
        - in: path
          name: id
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              additionalProperties: false
              properties:
                approvals:
                  additionalProperties:
                    additionalProperties: false
                    properties:
                      approved:
                        type: boolean
                      reason:
                        type: string
                    required:
                      - approved
                    type: object
                  default: {}
                  propertyNames:
                    type: string
                  type: object
              type: object
      responses:
        "202":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/RunHeading"
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/threads:
    get:
      operationId: listThreads
      parameters:
        - in: query
          name: limit
          schema:
            pattern: ^\d{1,15}$
            type: string
        - in: query
          name: search
          schema:
            maxLength: 500
            type: string
        - in: query
          name: status
          schema:
            type: string
        - in: query
          name: kind
          schema:
            enum:
              - agent
              - workflow
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  threads:
                    items:
                      $ref: "#/components/schemas/ThreadHeading"
                    type: array
                required:
                  - threads
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/threads/{id}:
    get:
      operationId: getThread
      parameters:
        - in: path
          name: id
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Thread"
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
    patch:
      operationId: renameThread
      parameters:
        - in: path
          name: id
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              additionalProperties: false
              properties:
                title:
                  maxLength: 200
                  minLength: 1
                  type: string
              required:
                - title
              type: object
      responses:
        "204": {}
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/threads/{id}/contents:
    get:
      operationId: getThreadContents
      parameters:
        - in: path
          name: id
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ThreadContents"
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/tools:
    get:
      operationId: listTools
      parameters:
        - in: query
          name: search
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  tools:
                    items:
                      $ref: "#/components/schemas/Tool"
                    type: array
                required:
                  - tools
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/tools/{name}:
    delete:
      operationId: deleteTool
      parameters:
        - in: path
          name: name
          required: true
          schema:
            type: string
      responses:
        "204": {}
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
    get:
      operationId: getTool
      parameters:
        - in: path
          name: name
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  versions:
                    items:
                      $ref: "#/components/schemas/ToolVersion"
                    type: array
                required:
                  - versions
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
    patch:
      operationId: updateTool
      parameters:
        - in: path
          name: name
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              additionalProperties: false
              properties:
                description:
                  maxLength: 4000
                  minLength: 1
                  type: string
                tags:
                  items:
                    pattern: ^.{1,100}$
                    type: string
                  maxItems: 50
                  type: array
              type: object
      responses:
        "204": {}
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/tools/{name}/diff:
    get:
      operationId: getToolDiff
      parameters:
        - in: query
          name: from
          required: true
          schema:
            pattern: ^\d{1,15}$
            type: string
        - in: query
          name: to
          required: true
          schema:
            pattern: ^\d{1,15}$
            type: string
        - in: path
          name: name
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  diff:
                    type: string
                required:
                  - diff
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/tools/{name}/rollback:
    post:
      operationId: rollBackTool
      parameters:
        - in: path
          name: name
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              additionalProperties: false
              properties:
                version:
                  maximum: 9007199254740991
                  minimum: 1
                  type: integer
              required:
                - version
              type: object
      responses:
        "204": {}
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/tools/{name}/source:
    get:
      operationId: getToolSource
      parameters:
        - in: query
          name: version
          schema:
            pattern: ^\d{1,15}$
            type: string
        - in: path
          name: name
          required: true
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  source:
                    type: string
                required:
                  - source
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/workflows:
    get:
      operationId: listWorkflows
      responses:
        "200":
          content:
            application/json:
              schema:
                properties:
                  workflows:
                    items:
                      $ref: "#/components/schemas/Workflow"
                    type: array
                required:
                  - workflows
                type: object
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/workflows/{name}/runs:
    post:
      operationId: startWorkflow
      parameters:
        - in: header
          name: Idempotency-Key
          schema:
            maxLength: 255
            minLength: 1
            type: string
        - in: path
          name: name
          required: true
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              additionalProperties: false
              properties:
                input:
                  default: {}
              type: object
      responses:
        "202":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/RunHeading"
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/ws:
    get:
      operationId: openWebSocket
      responses:
        "101": {}
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
