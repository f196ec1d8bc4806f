AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: A chat bot that streams its replies. See docs/deploy.md.

# Tokens, keys and every other setting are in SSM: see `driplet secrets set`.
Parameters:
  AlarmEmail:
    Type: String
    Default: ""
    AllowedPattern: '([^@\s]+@[^@\s]+)?'
    Description: Gets the alarms. Blank for nobody.
  BedrockModel:
    Type: String
    Default: ""
    AllowedPattern: '[A-Za-z0-9.:_-]*'
    Description: The id of a Bedrock model or inference profile. Blank for any other provider.
  WebChat:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether to deploy the streaming chat function for web pages.
  WebAdapterVersion:
    Type: Number
    Default: 30
    Description: The version of AWS's Lambda Web Adapter layer, which the web chat runs on.
  WebhooksPerSecond:
    Type: Number
    Default: 200
    MinValue: 1
    Description: Past this rate the API answers 429.
  KeepWarm:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether to call the webhook and the worker every 5 minutes, against cold starts.
  LogDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
    Description: How long logs are kept.

Rules:
  WebChatNeedsFunctionUrls:
    RuleCondition: !Equals [!Ref WebChat, "true"]
    Assertions:
      - AssertDescription: >-
          This region has no Lambda Function URLs, which the web chat needs. Choose another region,
          or deploy with WebChat=false
        Assert: !Not
          - Fn::Contains:
              - [ap-east-2, ap-south-2, ap-southeast-4, ap-southeast-5, ap-southeast-6,
                 ap-southeast-7, ca-west-1, cn-northwest-1, eu-central-2, il-central-1,
                 me-central-1, mx-central-1, us-gov-east-1, us-gov-west-1]
              - !Ref AWS::Region

Conditions:
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  UsesBedrock: !Not [!Equals [!Ref BedrockModel, ""]]
  KeepsWarm: !Equals [!Ref KeepWarm, "true"]
  HasWebChat: !Equals [!Ref WebChat, "true"]

Globals:
  Function:
    Runtime: python3.14
    Architectures: [arm64]
    Layers: [!Ref Layer]
    LoggingConfig:
      LogGroup: !Ref Logs
    Environment:
      Variables:
        DRIPLET_TABLE: !Ref Table
        DRIPLET_BUCKET: !Ref Bucket
        DRIPLET_SECRETS_PATH: !Sub /driplet/${AWS::StackName}
        POWERTOOLS_SERVICE_NAME: !Ref AWS::StackName
        LLM_PROVIDER: !If [UsesBedrock, bedrock, ""]
        LLM_MODEL: !Ref BedrockModel
        # Leave the rest blank, which means unset. `sam local --env-vars` can fill only the
        # variables that a template names.
        AWS_ENDPOINT_URL: ""
        LLM_API_KEY: ""
        LLM_BASE_URL: ""
        TELEGRAM_BOT_TOKEN: ""
        TELEGRAM_WEBHOOK_SECRET: ""
        TELEGRAM_API_URL: ""
        META_APP_SECRET: ""
        META_VERIFY_TOKEN: ""
        META_API_URL: ""
        WHATSAPP_ACCESS_TOKEN: ""
        MESSENGER_ACCESS_TOKEN: ""
        INSTAGRAM_ACCESS_TOKEN: ""
        INSTAGRAM_APP_SECRET: ""
        INSTAGRAM_API_URL: ""
        DISCORD_PUBLIC_KEY: ""
        DISCORD_BOT_TOKEN: ""
        DISCORD_API_URL: ""
        SLACK_BOT_TOKEN: ""
        SLACK_SIGNING_SECRET: ""
        SLACK_API_URL: ""

Resources:
  # The path of a message

  Api:
    Type: AWS::Serverless::HttpApi
    Properties:
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref WebhooksPerSecond
        ThrottlingBurstLimit: !Ref WebhooksPerSecond
      RouteSettings:
        POST /send: {ThrottlingRateLimit: 50, ThrottlingBurstLimit: 100}

  WebhookFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: layers/shared}
    Properties:
      CodeUri: functions
      Handler: webhook.handler
      Role: !GetAtt WebhookRole.Arn
      # Memory buys CPU, and Discord waits only 3 seconds for a cold start.
      MemorySize: 1769
      Timeout: 10
      Environment:
        Variables:
          DRIPLET_STATE_MACHINE: !Ref StateMachine
          DRIPLET_WORKER: !Ref WorkerFunction
          # The settings that it asks SSM for. WebhookRole must allow each.
          DRIPLET_READS: >-
            TELEGRAM_BOT_TOKEN TELEGRAM_WEBHOOK_SECRET TELEGRAM_RICH_MESSAGES TELEGRAM_API_URL
            META_APP_SECRET META_VERIFY_TOKEN META_API_URL
            WHATSAPP_ACCESS_TOKEN MESSENGER_ACCESS_TOKEN
            INSTAGRAM_ACCESS_TOKEN INSTAGRAM_APP_SECRET INSTAGRAM_API_URL
            DISCORD_PUBLIC_KEY DISCORD_API_URL
            SLACK_BOT_TOKEN SLACK_SIGNING_SECRET SLACK_API_URL
            ALLOWED_USERS LOG_ERROR_TEXT SEND_API_KEY
      Events:
        Webhook:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: POST, Path: "/webhooks/{channel}"}
        Handshake:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: GET, Path: "/webhooks/{channel}"}
        Send:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: POST, Path: /send}
        Health:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: GET, Path: /health}
        Warm:
          Type: Schedule
          Properties:
            Schedule: rate(5 minutes)
            Input: '{"warm": true}'
            State: !If [KeepsWarm, ENABLED, DISABLED]

  StateMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      DefinitionUri: layers/shared/driplet/runtime/state_machine.asl.json
      DefinitionSubstitutions:
        WorkerArn: !GetAtt WorkerFunction.Arn
      Policies:
        - Statement:
            - Effect: Allow
              Action: [lambda:InvokeFunction]
              Resource: [!GetAtt WorkerFunction.Arn]

  WorkerFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: layers/shared}
    Properties:
      CodeUri: functions
      Handler: worker.handler
      Role: !GetAtt WorkerRole.Arn
      MemorySize: 512
      Timeout: 900
      Events:
        Warm:
          Type: Schedule
          Properties:
            Schedule: rate(5 minutes)
            Input: '{"warm": true}'
            State: !If [KeepsWarm, ENABLED, DISABLED]

  ChatFunction:
    Type: AWS::Serverless::Function
    Condition: HasWebChat
    Metadata: {BuildMethod: makefile, ContextPath: layers/shared}
    Properties:
      CodeUri: functions
      Handler: chat.sh
      Role: !GetAtt ChatRole.Arn
      MemorySize: 512
      Timeout: 900
      Layers:
        - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:753240598075:layer:LambdaAdapterLayerArm64:${WebAdapterVersion}
      Environment:
        Variables:
          DRIPLET_STATE_MACHINE: !Ref StateMachine
          AWS_LAMBDA_EXEC_WRAPPER: /opt/bootstrap
          AWS_LWA_INVOKE_MODE: response_stream
          AWS_LWA_PORT: "8000"
          AWS_LWA_READINESS_CHECK_PATH: /health
      # The function checks each request's token and origin itself.
      FunctionUrlConfig: {AuthType: NONE, InvokeMode: RESPONSE_STREAM}

  # A token from Instagram Login lasts 60 days. Without one, this does nothing.
  RenewalFunction:
    Type: AWS::Serverless::Function
    Properties:
      InlineCode: from driplet.runtime.renewal import handler
      Handler: index.handler
      Role: !GetAtt RenewalRole.Arn
      MemorySize: 256
      Timeout: 60
      Environment:
        Variables:
          DRIPLET_READS: INSTAGRAM_ACCESS_TOKEN INSTAGRAM_API_URL
      Events:
        Daily:
          Type: Schedule
          Properties: {Schedule: rate(1 day)}

  Layer:
    Type: AWS::Serverless::LayerVersion
    Metadata: {BuildMethod: makefile, BuildArchitecture: arm64}
    Properties:
      LayerName: !Sub ${AWS::StackName}-driplet
      ContentUri: layers/shared
      CompatibleRuntimes: [python3.14]
      CompatibleArchitectures: [arm64]
      RetentionPolicy: Delete

  Table:
    Type: AWS::DynamoDB::Table
    # It holds every conversation's history, so it outlives the stack.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: {SSEEnabled: true}

  # The files that the bot sends, from the outbox until they have surely gone.
  Bucket:
    Type: AWS::S3::Bucket
    # CloudFormation cannot delete one that still holds a file. It empties itself.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules: [{Status: Enabled, ExpirationInDays: 3}]

  # Permissions

  # Anyone can reach the webhook, so it gets neither the model's key nor the bot's own secrets.
  WebhookRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}
      Policies:
        - PolicyName: TakeMessages
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: [!GetAtt Logs.Arn]
              - Effect: Allow
                Action: [ssm:GetParameters]
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}/TELEGRAM_*
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}/META_*
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}/WHATSAPP_*
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}/MESSENGER_*
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}/INSTAGRAM_*
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}/DISCORD_*
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}/SLACK_*
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}/ALLOWED_USERS
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}/LOG_ERROR_TEXT
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}/SEND_API_KEY
              # IAM cannot see a sort key, so the attributes stand for the kinds of item.
              - Effect: Allow
                Action: [dynamodb:PutItem]
                Resource: [!GetAtt Table.Arn]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys:
                      ["telegram:*", "whatsapp:*", "messenger:*", "instagram:*", "discord:*", "slack:*", "web:*"]
                    dynamodb:Attributes: [pk, sk, v, expires, entry, body, answered, sent_as]
              - Effect: Allow
                Action: [dynamodb:UpdateItem]
                Resource: [!GetAtt Table.Arn]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys:
                      ["telegram:*", "whatsapp:*", "messenger:*", "instagram:*", "discord:*", "slack:*", "web:*"]
                    dynamodb:Attributes: [pk, sk, v, expires, inbox, backlog, backlog_version, stops, turn, sends]
              # Whether a conversation exists, an echo is the bot's own, or a paste goes on. No text.
              - Effect: Allow
                Action: [dynamodb:GetItem]
                Resource: [!GetAtt Table.Arn]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:Attributes: [pk, sk, v, expires, inbox, sent_as]
                  StringEquals:
                    dynamodb:Select: SPECIFIC_ATTRIBUTES
        - PolicyName: StartJobs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [states:StartExecution]
                Resource: [!Ref StateMachine]
              # For the names of the bot's jobs, so that /send can refuse any other.
              - Effect: Allow
                Action: [lambda:InvokeFunction]
                Resource: [!GetAtt WorkerFunction.Arn]

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns: [!Ref FunctionPolicy, !Ref BotPolicy]

  ChatRole:
    Type: AWS::IAM::Role
    Condition: HasWebChat
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns: [!Ref FunctionPolicy, !Ref BotPolicy]
      Policies:
        - PolicyName: StopAnsweredJobs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [states:StopExecution]
                Resource:
                  - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${StateMachine.Name}:*

  # The only role that can change a setting, and it runs none of the bot's code.
  RenewalRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}
      Policies:
        - PolicyName: RenewInstagramToken
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: [!GetAtt Logs.Arn]
              - Effect: Allow
                Action: [ssm:GetParameters]
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}/INSTAGRAM_ACCESS_TOKEN
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}/INSTAGRAM_API_URL
              - Effect: Allow
                Action: [ssm:PutParameter]
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}/INSTAGRAM_ACCESS_TOKEN

  # Apart from the roles, because the state machine needs the worker, and the worker its role.
  StartJobsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref WorkerRole, !If [HasWebChat, !Ref ChatRole, !Ref AWS::NoValue]]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [states:StartExecution]
            Resource: [!Ref StateMachine]

  # What Driplet needs to run a turn, in the worker and in the web chat.
  FunctionPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: [!GetAtt Logs.Arn]
          - Effect: Allow
            Action: [ssm:GetParametersByPath]
            Resource:
              - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}
              - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/driplet/${AWS::StackName}/*
          - Effect: Allow
            Action: [dynamodb:PutItem, dynamodb:UpdateItem]
            Resource: [!GetAtt Table.Arn]
          # For the account's concurrency. The action takes no narrower resource.
          - Effect: Allow
            Action: [lambda:GetAccountSettings]
            Resource: ["*"]
          # Without ListBucket, S3 says "access denied" for a file that has expired.
          - Effect: Allow
            Action: [s3:PutObject, s3:GetObject, s3:ListBucket]
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]

  # What bot.py may do, in the worker and in the web chat. Add your bot's own permissions here.
  BotPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:BatchWriteItem]
            Resource: [!GetAtt Table.Arn]
          - !If
            - UsesBedrock
            - Effect: Allow
              Action: [bedrock:InvokeModelWithResponseStream]
              Resource:
                - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}::foundation-model/${BedrockModel}
                - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:inference-profile/${BedrockModel}
                - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:project/*
            - !Ref AWS::NoValue
          # An inference profile passes the call on to its model in any of several regions.
          - !If
            - UsesBedrock
            - Effect: Allow
              Action: [bedrock:InvokeModelWithResponseStream]
              Resource: [!Sub "arn:${AWS::Partition}:bedrock:*::foundation-model/*"]
              Condition:
                StringEquals:
                  bedrock:InferenceProfileArn: !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:inference-profile/${BedrockModel}
            - !Ref AWS::NoValue

  # Logs. All functions share one group, so that one query follows a turn from end to end.

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /driplet/${AWS::StackName}
      RetentionInDays: !Ref LogDays

  ErrorsQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${AWS::StackName}/Errors
      LogGroupNames: [!Ref Logs]
      QueryString: |
        fields @timestamp, turn, message, reason, exception
        | filter level in ["WARNING", "ERROR"] or @message like /Status: (timeout|error)/
        | sort @timestamp desc

  OneTurnQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${AWS::StackName}/One turn
      LogGroupNames: [!Ref Logs]
      QueryString: |
        fields @timestamp, @message
        | filter turn like "paste the turn's id here"
        | sort @timestamp asc

  SlowTurnsQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${AWS::StackName}/Slow turns
      LogGroupNames: [!Ref Logs]
      QueryString: |
        fields @timestamp, turn, channel, TimeToFirstText.0 as first, ReplyTime.0 as whole
        | filter ispresent(first)
        | sort first desc
        | limit 50

  ChannelsQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${AWS::StackName}/By channel
      LogGroupNames: [!Ref Logs]
      QueryString: |
        filter ispresent(channel)
        | stats sum(TurnsAnswered.0) as answered, sum(TurnsFailed.0) as failed,
          sum(RateLimits.0) as limited, sum(DeferredSends.0) as deferred,
          sum(RefusedSignatures.0) as unsigned by channel

  # Alarms. Each has a line in the runbook, docs/operations.md.

  Alarms:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: {TopicArn: !Ref Alarms, Protocol: email, Endpoint: !Ref AlarmEmail}

  FailedTurnsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-FailedTurns
      AlarmDescription: A user got an apology or nothing. Run `driplet failed`.
      AlarmActions: [!Ref Alarms]
      Namespace: Driplet
      MetricName: TurnsFailed
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching

  WebhookErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-WebhookErrors
      AlarmDescription: The webhook is not storing messages. Run `driplet doctor`.
      AlarmActions: [!Ref Alarms]
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{Name: ApiId, Value: !Ref Api}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching

  WorkerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-WorkerErrors
      AlarmDescription: The worker keeps failing, and messages wait. Run the Errors query.
      AlarmActions: [!Ref Alarms]
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref WorkerFunction}]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 1
      Threshold: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching

  ModelErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-ModelErrors
      AlarmDescription: The model keeps failing. Run `driplet doctor`.
      AlarmActions: [!Ref Alarms]
      Namespace: Driplet
      MetricName: ModelErrors
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 1
      Threshold: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching

  SlowFirstTextAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-SlowFirstText
      AlarmDescription: Users wait long for the first text. Run the Slow turns query.
      AlarmActions: [!Ref Alarms]
      Namespace: Driplet
      MetricName: TimeToFirstText
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      ExtendedStatistic: p90
      Period: 300
      EvaluationPeriods: 3
      Threshold: 10
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching

  OldOutboxAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-OldOutbox
      AlarmDescription: A reply has waited 15 minutes for its platform. Run `driplet doctor`.
      AlarmActions: [!Ref Alarms]
      Namespace: Driplet
      MetricName: OutboxAge
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 900
      EvaluationPeriods: 1
      Threshold: 900
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching

  DailyCapAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-DailyCap
      AlarmDescription: MAX_TURNS_PER_DAY is used up, and users are turned away.
      AlarmActions: [!Ref Alarms]
      Namespace: Driplet
      MetricName: DailyCapReached
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      Threshold: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching

  AbandonedJobsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-AbandonedJobs
      AlarmDescription: A message found no working worker for about 11 days.
      AlarmActions: [!Ref Alarms]
      Namespace: AWS/States
      MetricName: ExecutionsFailed
      Dimensions: [{Name: StateMachineArn, Value: !Ref StateMachine}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching

  TokenRenewalAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-TokenRenewal
      AlarmDescription: Instagram's token was not renewed. Run `driplet doctor`.
      AlarmActions: [!Ref Alarms]
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref RenewalFunction}]
      Statistic: Sum
      Period: 86400
      EvaluationPeriods: 1
      # Lambda tries a scheduled run three times.
      Threshold: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "width": 24, "height": 3, "properties": {"title": "Alarms", "alarms": [
            "${FailedTurnsAlarm.Arn}",
            "${WebhookErrorsAlarm.Arn}",
            "${WorkerErrorsAlarm.Arn}",
            "${ModelErrorsAlarm.Arn}",
            "${SlowFirstTextAlarm.Arn}",
            "${OldOutboxAlarm.Arn}",
            "${DailyCapAlarm.Arn}",
            "${AbandonedJobsAlarm.Arn}",
            "${TokenRenewalAlarm.Arn}"]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Turns", "stat": "Sum", "region": "${AWS::Region}", "metrics": [
              ["Driplet", "TurnsAnswered", "service", "${AWS::StackName}"],
              ["Driplet", "TurnsFailed", "service", "${AWS::StackName}"],
              ["Driplet", "TurnsRefused", "service", "${AWS::StackName}"],
              ["Driplet", "TurnsCapped", "service", "${AWS::StackName}"],
              ["Driplet", "DailyCapReached", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Seconds to answer, median", "stat": "p50", "region": "${AWS::Region}", "metrics": [
              ["Driplet", "TimeToFirstText", "service", "${AWS::StackName}"],
              ["Driplet", "ReplyTime", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Seconds to answer, 95th percentile", "stat": "p95", "region": "${AWS::Region}", "metrics": [
              ["Driplet", "TimeToFirstText", "service", "${AWS::StackName}"],
              ["Driplet", "ReplyTime", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Platform calls", "stat": "Sum", "region": "${AWS::Region}", "metrics": [
              ["Driplet", "PlatformCalls", "service", "${AWS::StackName}"],
              ["Driplet", "BillableMessages", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Delivery trouble", "stat": "Sum", "region": "${AWS::Region}", "metrics": [
              ["Driplet", "RateLimits", "service", "${AWS::StackName}"],
              ["Driplet", "StepDowns", "service", "${AWS::StackName}"],
              ["Driplet", "DeferredSends", "service", "${AWS::StackName}"],
              ["Driplet", "RepeatedSends", "service", "${AWS::StackName}"],
              ["Driplet", "UndeliveredMessages", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Seconds in the outbox", "stat": "Maximum", "region": "${AWS::Region}", "metrics": [
              ["Driplet", "OutboxAge", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Model tokens", "stat": "Sum", "region": "${AWS::Region}", "metrics": [
              ["Driplet", "ModelInputTokens", "service", "${AWS::StackName}"],
              ["Driplet", "ModelCachedTokens", "service", "${AWS::StackName}"],
              ["Driplet", "ModelOutputTokens", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Webhook", "stat": "Sum", "region": "${AWS::Region}", "metrics": [
              ["AWS/ApiGateway", "Count", "ApiId", "${Api}"],
              ["AWS/ApiGateway", "4xx", "ApiId", "${Api}"],
              ["AWS/ApiGateway", "5xx", "ApiId", "${Api}"],
              ["Driplet", "RefusedSignatures", "service", "${AWS::StackName}"],
              ["Driplet", "WebhookErrors", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Worker and model errors", "stat": "Sum", "region": "${AWS::Region}", "metrics": [
              ["AWS/Lambda", "Errors", "FunctionName", "${WorkerFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${WorkerFunction}"],
              ["Driplet", "ModelErrors", "service", "${AWS::StackName}"]]}}
        ]}

Outputs:
  ApiUrl:
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}
  TelegramWebhook:
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/webhooks/telegram
  WhatsAppWebhook:
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/webhooks/whatsapp
  MessengerWebhook:
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/webhooks/messenger
  InstagramWebhook:
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/webhooks/instagram
  DiscordWebhook:
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/webhooks/discord
  SlackWebhook:
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/webhooks/slack
  ChatUrl:
    Condition: HasWebChat
    Value: !GetAtt ChatFunctionUrl.FunctionUrl
  DashboardUrl:
    Value: !Sub https://console.aws.amazon.com/cloudwatch/home?region=${AWS::Region}#dashboards/dashboard/${Dashboard}
  AlarmTopic:
    Value: !Ref Alarms
  TableName:
    Value: !Ref Table
  WorkerName:
    Value: !Ref WorkerFunction
  BucketName:
    Value: !Ref Bucket
  StateMachineArn:
    Value: !Ref StateMachine
