{{- if .Values.crds.install }}
# Written by `make generate` from the models in core/fedsilo/spec. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: federatedjobs.fedsilo.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: fedsilo.dev
  scope: Namespaced
  names:
    shortNames:
    - fedjob
    - fedjobs
    kind: FederatedJob
    plural: federatedjobs
    singular: federatedjob
    categories:
    - fedsilo
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Round
      type: integer
      jsonPath: .status.round
    - name: Rounds
      type: integer
      jsonPath: .status.rounds
    - name: Silos
      type: integer
      jsonPath: .status.quorum.members
    - name: Model
      type: string
      jsonPath: .spec.model.name
      priority: 1
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: Trains one classifier across silos.
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
          spec:
            type: object
            required:
            - dataset
            - classes
            - model
            description: What to train, with whom, and where.
            properties:
              purpose:
                type: string
                maxLength: 2000
                description: What the model is for, in words that a hospital can approve.
                default: ''
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: hospitals approve this, so it cannot change. Apply a job with another name
              dataset:
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                maxLength: 63
                description: The name under which each silo offers its data.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: hospitals approve this, so it cannot change. Apply a job with another name
              classes:
                type: array
                minItems: 2
                maxItems: 100
                description: The class names, in the order of the model's outputs.
                items:
                  minLength: 1
                  maxLength: 100
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - enum:
                    - 'a name in quotes: without them, YAML reads no, yes, on, off, n and y as true or
                      false'
                  - not:
                      enum:
                      - true
                      - false
                x-kubernetes-validations:
                - rule: self.all(name, self.indexOf(name) == self.lastIndexOf(name))
                  message: name each class once
                - rule: self == oldSelf
                  message: hospitals approve this, so it cannot change. Apply a job with another name
              model:
                type: object
                required:
                - name
                description: The network to train.
                properties:
                  name:
                    type: string
                    maxLength: 100
                    description: 'A timm architecture, with or without a weights tag: densenet201, resnet50.a1_in1k.'
                    x-kubernetes-validations:
                    - rule: self.matches('^\\w+([.][\\w-]+)?$')
                      message: give a timm architecture, such as densenet201 or resnet50.a1_in1k
                  train:
                    type: string
                    enum:
                    - head
                    - lastBlocks
                    - all
                    description: Train only the last layer, on features that are computed once, or that
                      layer and the last blocks, or the whole model. By default head, and all with unlabelled
                      images.
                  lastBlocks:
                    type: integer
                    minimum: 1
                    maximum: 1000
                    description: How many blocks lastBlocks trains, as timm groups the model's layers.
                    default: 2
                  batchNorm:
                    type: string
                    enum:
                    - shared
                    - frozen
                    - local
                    description: 'In the trained part. shared: statistics are averaged. frozen: they stay
                      as they start. local: each silo keeps its own layers, and the released model has
                      their mean. The default depends on the strategy.'
                  dropout:
                    type: number
                    minimum: 0
                    description: 'The chance that training drops an input of the last layer. Not for train:
                      head.'
                    default: 0
                  imageSize:
                    type: integer
                    minimum: 32
                    maximum: 1024
                    description: The side of the square that images are resized to. By default, the weights'
                      own.
                  weights:
                    type: string
                    enum:
                    - pretrained
                    - relayed
                    - random
                    description: 'Where training starts. pretrained: each silo loads its own copy of timm''s
                      weights. relayed: the aggregator sends its copy, for hospitals with no route to
                      a model hub. random: the aggregator sends untrained weights.'
                    default: pretrained
                  startFrom:
                    type: string
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    maxLength: 63
                    description: Start from the model of this earlier job instead. It must have the same
                      architecture and classes. The aggregator sends it to the silos, and it is scored
                      beside the new model.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: hospitals approve this, so it cannot change. Apply a job with another name
              strategy:
                type: object
                description: How the silos' updates become one model.
                default: {}
                properties:
                  name:
                    type: string
                    maxLength: 100
                    description: 'closed-form, fedsgd, fedavg, fedprox, fedadam or scaffold. With unlabelled
                      images: semi-supervised, self-training, fedirm or imfed-semi. A name with a dot,
                      such as mylab.median, is one that the hospitals have installed. By default fedsgd
                      with privacy, else fedavg if the job sets rounds, localEpochs or learningRate, else
                      closed-form for train: head, else fedsgd.'
                  closedFormStart:
                    type: boolean
                    description: Spend the first round on the closed-form last layer, and train on from
                      there.
                    default: false
                  shrinkage:
                    type: number
                    minimum: 0.001
                    maximum: 0.99
                    description: 'For the closed form: how far the features'' covariance is pulled towards
                      a sphere. By default, the further the fewer images there are for each feature.'
                  proximity:
                    type: number
                    minimum: 0
                    maximum: 1000
                    description: 'For fedprox: the weight, mu, of the pull towards the shared model.'
                    default: 0.01
                  serverLearningRate:
                    type: number
                    maximum: 10
                    description: 'For fedadam: the rate of the Adam step that silos take on the mean change.
                      The default depends on model.train.'
                    minimum: 0
                    exclusiveMinimum: true
                  semiSupervised:
                    type: object
                    description: 'For semi-supervised: its method, and the parts of the paper''s.'
                    default: {}
                    properties:
                      method:
                        type: string
                        enum:
                        - self-training
                        - paper
                        description: With self-training, the job is shown and approved under that strategy's
                          name. paper is ReMixMatch with a stable selector and a balancing head, which
                          the fields below are for.
                        default: self-training
                      remixMatch:
                        type: boolean
                        description: Use ReMixMatch's pseudo-labels and MixUp. Without it, labelled images
                          are not mixed.
                        default: true
                      rotation:
                        type: boolean
                        description: Also learn to tell by how much an unlabelled image was turned.
                        default: true
                      balancingHead:
                        type: boolean
                        description: Make the predictions with a second head, whose loss masks the common
                          classes.
                        default: true
                      labelledMask:
                        type: boolean
                        description: The balancing head drops labelled images of common classes at random.
                        default: true
                      unlabelledMask:
                        type: boolean
                        description: The same for unlabelled images, more so as the rounds go on.
                        default: true
                      confidence:
                        type: number
                        minimum: 0
                        maximum: 1
                        description: The balancing head learns from an unlabelled image only if it is
                          this sure of its class.
                        default: 0.95
                      stableShare:
                        type: number
                        maximum: 1
                        description: The share of a batch that the stable selector keeps for pseudo-labels.
                          1 turns it off.
                        minimum: 0
                        exclusiveMinimum: true
                        default: 0.7
                      perturbation:
                        type: number
                        maximum: 1000
                        description: The length of the selector's adversarial step, in the model's normalised
                          input.
                        minimum: 0
                        exclusiveMinimum: true
                        default: 6
                      alignment:
                        type: string
                        enum:
                        - prior
                        - inverse
                        - none
                        description: 'What pseudo-labels'' mix of classes is pulled towards: that of the
                          labelled images, its inverse, or nothing.'
                        default: inverse
                      strongViews:
                        type: integer
                        minimum: 1
                        maximum: 8
                        description: RandAugment views of each unlabelled image in a step.
                        default: 2
                  selfTraining:
                    type: object
                    description: For self-training.
                    default: {}
                    properties:
                      stages:
                        type: integer
                        minimum: 2
                        maximum: 1000
                        description: The rounds fall into this many. Each starts by guessing the unlabelled
                          images anew, except the first if there was no warm-up.
                        default: 4
                      temperature:
                        type: number
                        minimum: 0.1
                        maximum: 100
                        description: Softens the pseudo-labels.
                        default: 1
                  options:
                    type: object
                    maxProperties: 32
                    description: Numbers for a strategy that the hospitals have installed.
                    default: {}
                    additionalProperties:
                      type: number
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: hospitals approve this, so it cannot change. Apply a job with another name
              rounds:
                type: integer
                minimum: 0
                maximum: 10000
                description: How many times the silos train and sum. 0 only scores the model that model.startFrom
                  names. The default depends on the strategy.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: hospitals approve this, so it cannot change. Apply a job with another name
              training:
                type: object
                description: What each silo does in a round.
                default: {}
                properties:
                  localEpochs:
                    type: number
                    minimum: 0.0001
                    maximum: 1000
                    description: Passes over its own images that each silo makes in a round. It may be
                      a fraction. The default depends on the strategy.
                  batchSize:
                    type: integer
                    minimum: 2
                    maximum: 4096
                    description: Images that go through the model together. Except in fedsgd, each batch
                      is one step.
                    default: 32
                  optimiser:
                    type: string
                    enum:
                    - adam
                    - sgd
                    description: Of a silo's own steps. The default depends on the strategy.
                  adamBeta2:
                    type: number
                    minimum: 0.5
                    description: How slowly Adam forgets its second moment, in a silo's own steps.
                    default: 0.999
                  learningRate:
                    type: number
                    maximum: 10
                    description: The highest rate of the schedule. The default depends on the strategy.
                    minimum: 0
                    exclusiveMinimum: true
                  lastLayerFactor:
                    type: number
                    maximum: 1000
                    description: How many times faster than the rest the last layer learns. The default
                      depends on the strategy.
                    minimum: 0
                    exclusiveMinimum: true
                  schedule:
                    type: string
                    enum:
                    - constant
                    - cosine
                    description: cosine rises for a tenth of the rounds, then falls to nothing. The default
                      depends on the strategy.
                  weightDecay:
                    type: number
                    minimum: 0
                    maximum: 10
                    description: Of matrices and kernels, apart from the gradient with adam. The default
                      depends on the strategy.
                  classBalance:
                    type: boolean
                    description: Make every class count alike, however rare. The model's probabilities
                      then assume that the classes are equally common.
                    default: true
                  oversampling:
                    type: number
                    minimum: 0
                    maximum: 1
                    description: 'With classBalance, an image is drawn in proportion to its class''s size
                      to the power of minus this. By default 0.5, and 0 for train: head or with privacy.'
                  augment:
                    type: array
                    maxItems: 4
                    description: 'Random changes to training images. flips includes right-angle turns,
                      and stain is for H&E slides. By default flips, shift and colour. Not for train:
                      head.'
                    items:
                      type: string
                      enum:
                      - flips
                      - shift
                      - colour
                      - stain
                  views:
                    type: integer
                    minimum: 1
                    maximum: 8
                    description: 'For a frozen backbone: how many of an image''s 8 turns and flips get
                      features.'
                    default: 1
                  seed:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                    description: Fixes splits, the order of images and random starting weights. Keys never
                      come from it.
                    default: 0
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: hospitals approve this, so it cannot change. Apply a job with another name
              evaluation:
                type: object
                description: What is held out for scoring. A split that the data itself names takes precedence.
                default: {}
                properties:
                  validationShare:
                    type: number
                    minimum: 0
                    maximum: 0.4
                    description: The share of patients held out to score each round and keep the best.
                    default: 0.1
                  testShare:
                    type: number
                    minimum: 0
                    maximum: 0.5
                    description: The share of patients held out for the final scores.
                    default: 0.2
                  testOnAll:
                    type: boolean
                    description: 'With rounds: 0, score every labelled patient. For hospitals that the
                      model never saw.'
                    default: false
                  everyRounds:
                    type: integer
                    minimum: 1
                    maximum: 10000
                    description: Validate after every so many rounds, and after the last. The default
                      depends on the strategy.
                  patience:
                    type: integer
                    minimum: 1
                    maximum: 10000
                    description: Stop once this many rounds have passed since the best one on validation.
                  calibrate:
                    type: boolean
                    description: Scale the final model's last layer so that its probabilities fit the
                      validation patients.
                    default: true
                  targetSensitivity:
                    type: object
                    required:
                    - className
                    - atLeast
                    description: Choose, on validation patients, the threshold at which the model answers
                      one class.
                    properties:
                      className:
                        type: string
                        minLength: 1
                        maxLength: 100
                        description: The class that must not be missed.
                      atLeast:
                        type: number
                        maximum: 1
                        description: The share of its validation images that the threshold must find.
                        minimum: 0
                        exclusiveMinimum: true
                  magnifications:
                    type: array
                    maxItems: 8
                    description: Magnifications that also get test scores of their own, where the data
                      names them.
                    default:
                    - 40
                    - 100
                    - 200
                    - 400
                    items:
                      type: integer
                      minimum: 1
                      maximum: 10000
                  fewestPatients:
                    type: integer
                    minimum: 1
                    maximum: 1000
                    description: Pooled scores of a class or magnification with fewer patients are withheld
                      from the coordinator.
                    default: 3
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: hospitals approve this, so it cannot change. Apply a job with another name
              coordinatorSet:
                type: object
                description: Use the coordinator's own labelled images, which are at coordinatorData.
                properties:
                  shareable:
                    type: boolean
                    description: The coordinator may give these images, with their labels, to every silo.
                      Only for a strategy that uses unlabelled images.
                    default: false
                  warmUpEpochs:
                    type: integer
                    minimum: 0
                    maximum: 10000
                    description: The aggregator trains the starting model on them for this long. By default
                      30, and 0 for self-training.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: hospitals approve this, so it cannot change. Apply a job with another name
              privacy:
                type: object
                required:
                - epsilon
                description: Train with differential privacy.
                properties:
                  epsilon:
                    type: number
                    minimum: 0.1
                    maximum: 100
                    description: What the whole job may spend at each silo.
                  delta:
                    type: number
                    minimum: 1.0e-09
                    maximum: 0.01
                    description: The chance that the bound fails. Keep it well below one over the number
                      of patients.
                    default: 1.0e-05
                  unit:
                    type: string
                    enum:
                    - patient
                    - image
                    description: 'What the noise hides: all of a patient''s images, or only any one image.'
                    default: patient
                  clipNorm:
                    type: number
                    minimum: 0.001
                    maximum: 1000
                    description: 'The greatest length of one unit''s gradient. For fedsgd with train:
                      head, it is in lengths of a typical image''s centred features.'
                    default: 0.5
                  steps:
                    type: integer
                    minimum: 1
                    maximum: 1000
                    description: Noisy gradients in a round. Each draws a unit with the chance training.localEpochs
                      over this. By default 1 for fedsgd, and otherwise 10 for each local epoch.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: hospitals approve this, so it cannot change. Apply a job with another name
              secureSum:
                type: object
                description: The encrypted sum's threshold and limits.
                default: {}
                properties:
                  threshold:
                    type: integer
                    minimum: 1
                    maximum: 128
                    description: 'How many of the N silos must take part in each sum: a majority, and
                      at least 3. By default floor(2N/3) + 1. A lower one survives more drop-outs and
                      fewer colluders.'
                  allowFewSilos:
                    type: boolean
                    description: Allow a job of one or two silos, whose sums hide little or nothing. Likewise
                      for a strategy that sums labelled or unlabelled images apart, when only one or two
                      silos have them.
                    default: false
                  updateBound:
                    type: number
                    minimum: 0.0009765625
                    maximum: 1048576
                    description: The most that a weight may change in one round. A silo that exceeds it
                      sits the round out. The error of the average grows in proportion.
                    default: 16
                  stepTimeoutSeconds:
                    type: integer
                    minimum: 1
                    maximum: 604800
                    description: How long a round waits for slow silos. After that it goes on if enough
                      have finished.
                    default: 3600
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: hospitals approve this, so it cannot change. Apply a job with another name
                - rule: '!has(self.threshold) || self.threshold >= 3 || self.allowFewSilos'
                  message: a threshold under 3 hides little or nothing. Raise it, or set allowFewSilos
              release:
                type: string
                enum:
                - final
                - everyRound
                description: Whether the coordinator gets only the final model, or the model after every
                  round.
                default: final
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: hospitals approve this, so it cannot change. Apply a job with another name
              silos:
                type: object
                description: Who takes part. The members are fixed when the job starts. `fedctl simulate`
                  takes its silos from the command line instead.
                default: {}
                properties:
                  selector:
                    type: object
                    description: Which Silo resources take part. By default, all in the job's namespace.
                    default: {}
                    properties:
                      matchLabels:
                        type: object
                        maxProperties: 32
                        description: Labels that must all be there, with these values.
                        default: {}
                        additionalProperties:
                          type: string
                          maxLength: 63
                      matchExpressions:
                        type: array
                        maxItems: 32
                        description: Requirements that must all hold.
                        default: []
                        items:
                          type: object
                          required:
                          - key
                          - operator
                          properties:
                            key:
                              type: string
                              maxLength: 317
                              description: The label's name.
                            operator:
                              type: string
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              description: How the label relates to the values.
                            values:
                              type: array
                              maxItems: 128
                              description: For In and NotIn.
                              default: []
                              items:
                                type: string
                                maxLength: 63
                          x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (size(self.values) > 0)
                            message: In and NotIn need values, and Exists and DoesNotExist take none
              aggregator:
                type: object
                description: Where the job's aggregator runs.
                default: {}
                properties:
                  resources:
                    type: object
                    description: CPU, memory and GPUs, as for any container.
                    default: {}
                    properties:
                      requests:
                        type: object
                        description: 'What the scheduler reserves: cpu, memory.'
                        default: {}
                        additionalProperties:
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                          maxLength: 32
                          minimum: 0
                          x-kubernetes-preserve-unknown-fields: true
                      limits:
                        type: object
                        description: 'The most that the container gets: memory, nvidia.com/gpu.'
                        default: {}
                        additionalProperties:
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                          maxLength: 32
                          minimum: 0
                          x-kubernetes-preserve-unknown-fields: true
                  nodeSelector:
                    type: object
                    description: Labels that the node must have.
                    default: {}
                    additionalProperties:
                      type: string
                  tolerations:
                    type: array
                    maxItems: 32
                    description: Taints that the pod tolerates.
                    default: []
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                          description: The taint's key. Empty, with the operator Exists, matches every
                            taint.
                        operator:
                          type: string
                          enum:
                          - Equal
                          - Exists
                          description: Whether the taint's value must match.
                          default: Equal
                        value:
                          type: string
                          description: The taint's value.
                        effect:
                          type: string
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          description: The taint's effect. Empty matches all.
                        tolerationSeconds:
                          type: integer
                          description: How long the pod stays on a node with a NoExecute taint.
                      x-kubernetes-validations:
                      - rule: 'self.operator == ''Exists'' ? !has(self.value) || self.value == '''' :
                          has(self.key)'
                        message: Exists takes no value, and Equal needs a key
                  runtimeClassName:
                    type: string
                    maxLength: 253
                    description: For clusters where pods with a GPU need a runtime class, such as nvidia.
                  storage:
                    type: object
                    description: The volume on which the pod keeps its state.
                    default: {}
                    properties:
                      size:
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                        maxLength: 32
                        description: Raising it later works only if the storage class can expand volumes.
                        default: 10Gi
                        minimum: 0
                        x-kubernetes-preserve-unknown-fields: true
                      storageClassName:
                        type: string
                        maxLength: 253
                        description: By default, the chart's storageClassName, or else the cluster's default.
                          It has no effect once the volume exists.
              coordinatorData:
                type: object
                required:
                - claimName
                description: Where the images of coordinatorSet are. The aggregator mounts the volume.
                  `fedctl simulate` takes them from --labelled or --coordinator-data instead.
                properties:
                  claimName:
                    type: string
                    minLength: 1
                    maxLength: 253
                    description: The PersistentVolumeClaim that holds the images. It is mounted read-only.
                  path:
                    type: string
                    maxLength: 1000
                    description: A folder of images or a manifest, relative to the volume's root.
                    default: .
                    x-kubernetes-validations:
                    - rule: '!(''/'' + self + ''/'').contains(''/../'')'
                      message: give a path inside the volume, without '..'
                  columns:
                    type: object
                    maxProperties: 5
                    description: The manifest's own header for any of path, label, patient, magnification
                      and split.
                    default: {}
                    additionalProperties:
                      maxLength: 100
                      x-kubernetes-int-or-string: true
                      anyOf:
                      - enum:
                        - 'a name in quotes: without them, YAML reads no, yes, on, off, n and y as true
                          or false'
                      - not:
                          enum:
                          - true
                          - false
                  labels:
                    type: object
                    description: The job's class for each of the data's label words. An empty class makes
                      those images unlabelled.
                    default: {}
                    additionalProperties:
                      maxLength: 100
                      x-kubernetes-int-or-string: true
                      anyOf:
                      - enum:
                        - 'a name in quotes: without them, YAML reads no, yes, on, off, n and y as true
                          or false'
                      - not:
                          enum:
                          - true
                          - false
              suspend:
                type: boolean
                description: Stop the aggregator and keep its progress. The job goes on when this is false
                  again.
                default: false
              ttlSecondsAfterFinished:
                type: integer
                minimum: 0
                maximum: 2147483647
                description: Delete the job this long after it ends. Its model stays in the store.
            x-kubernetes-validations:
            - rule: has(self.rounds) == has(oldSelf.rounds)
              message: hospitals approve this, so it cannot change. Apply a job with another name
              fieldPath: .rounds
            - rule: has(self.coordinatorSet) == has(oldSelf.coordinatorSet)
              message: hospitals approve this, so it cannot change. Apply a job with another name
              fieldPath: .coordinatorSet
            - rule: has(self.privacy) == has(oldSelf.privacy)
              message: hospitals approve this, so it cannot change. Apply a job with another name
              fieldPath: .privacy
            - rule: '!has(self.coordinatorSet) || has(self.coordinatorData)'
              message: say where the images of coordinatorSet are
              fieldPath: .coordinatorData
          status:
            type: object
            description: How the job is getting on.
            properties:
              phase:
                type: string
                enum:
                - Pending
                - Enlisting
                - Approving
                - Running
                - Waiting
                - Suspended
                - Succeeded
                - EndedEarly
                - Failed
                description: Succeeded, EndedEarly and Failed are final.
              message:
                type: string
                description: What is happening, or who is being waited for.
              round:
                type: integer
                description: Rounds finished.
              rounds:
                type: integer
                description: Rounds in all.
              secondsLeft:
                type: integer
                description: Estimated from the last rounds.
              charter:
                type: string
                description: The digest that hospitals approve.
              quorum:
                type: object
                required:
                - members
                - threshold
                - dropOuts
                - colluders
                description: The threshold, and what it protects against.
                properties:
                  members:
                    type: integer
                    description: Silos in the job.
                  threshold:
                    type: integer
                    description: How many of them each sum needs.
                  dropOuts:
                    type: integer
                    description: How many silos may vanish at any step.
                  colluders:
                    type: integer
                    description: How many silos may side with the coordinator while an update stays private.
              trainLoss:
                type: number
                description: In the last round.
              validation:
                type: object
                description: Pooled scores of the last round's model.
                additionalProperties:
                  type: number
              test:
                type: object
                description: Pooled scores of the final model.
                additionalProperties:
                  type: number
              needsStart:
                type: boolean
                description: The aggregator is waiting to be handed the model that startFrom names.
              silos:
                type: array
                description: Each member's part.
                items:
                  type: object
                  required:
                  - name
                  - state
                  properties:
                    name:
                      type: string
                      description: The silo's.
                    state:
                      type: string
                      enum:
                      - Offline
                      - Preparing
                      - AwaitingApproval
                      - Queued
                      - Ready
                      - Working
                      - CatchingUp
                      - SittingOut
                      - Blocked
                      - Rejected
                      - Done
                      description: What it is doing in this job.
                    message:
                      type: string
                      description: The silo's own words, which hold no path and no patient id.
                    fingerprint:
                      type: string
                      description: Of the signing key that it enlisted with.
                    images:
                      type: integer
                      description: Training images, which are the silo's weight.
              reason:
                type: string
                description: Why the phase is what it is, in one word.
              observedGeneration:
                type: integer
                description: The metadata.generation that this status describes.
              conditions:
                type: array
                description: For `kubectl wait`.
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                      description: The question that it answers.
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      description: The answer.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, for people.
                    lastTransitionTime:
                      type: string
                      description: When the answer last changed.
                      format: date-time
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              members:
                type: array
                description: The silos that take part, fixed when the job started.
                items:
                  type: string
              terms:
                type: string
                description: The JSON that hospitals are offered, fixed when the job started.
              aggregator:
                type: string
                description: The aggregator's host:port, while the job is on offer.
              startJobUid:
                type: string
                description: Of the job that startFrom names, once it has been seen. Only its model then
                  counts.
              startModel:
                type: string
                description: The stored model that startFrom meant when the job started.
              model:
                type: string
                description: The job's model in the store, as JOB/VERSION.
              startTime:
                type: string
                description: When the members were fixed.
                format: date-time
              completionTime:
                type: string
                description: When the job ended.
                format: date-time
        x-kubernetes-validations:
        - rule: '!has(oldSelf.status) || !has(oldSelf.status.members) || self.spec.silos == oldSelf.spec.silos'
          message: the job has started, so its members are fixed
          fieldPath: .spec.silos
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: silos.fedsilo.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: fedsilo.dev
  scope: Namespaced
  names:
    kind: Silo
    plural: silos
    singular: silo
    categories:
    - fedsilo
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Fingerprint
      type: string
      jsonPath: .status.fingerprint
    - name: Expires
      type: string
      jsonPath: .status.certificate.expires
      priority: 1
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: A hospital, or a data set of the coordinator's own.
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
          spec:
            type: object
            description: Empty for a hospital that has not been invited yet.
            properties:
              managed:
                type: object
                required:
                - datasets
                description: Have the operator run this silo's agent. Such a silo approves every job,
                  and counts as the coordinator's own.
                properties:
                  resources:
                    type: object
                    description: CPU, memory and GPUs, as for any container.
                    default: {}
                    properties:
                      requests:
                        type: object
                        description: 'What the scheduler reserves: cpu, memory.'
                        default: {}
                        additionalProperties:
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                          maxLength: 32
                          minimum: 0
                          x-kubernetes-preserve-unknown-fields: true
                      limits:
                        type: object
                        description: 'The most that the container gets: memory, nvidia.com/gpu.'
                        default: {}
                        additionalProperties:
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                          maxLength: 32
                          minimum: 0
                          x-kubernetes-preserve-unknown-fields: true
                  nodeSelector:
                    type: object
                    description: Labels that the node must have.
                    default: {}
                    additionalProperties:
                      type: string
                  tolerations:
                    type: array
                    maxItems: 32
                    description: Taints that the pod tolerates.
                    default: []
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                          description: The taint's key. Empty, with the operator Exists, matches every
                            taint.
                        operator:
                          type: string
                          enum:
                          - Equal
                          - Exists
                          description: Whether the taint's value must match.
                          default: Equal
                        value:
                          type: string
                          description: The taint's value.
                        effect:
                          type: string
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          description: The taint's effect. Empty matches all.
                        tolerationSeconds:
                          type: integer
                          description: How long the pod stays on a node with a NoExecute taint.
                      x-kubernetes-validations:
                      - rule: 'self.operator == ''Exists'' ? !has(self.value) || self.value == '''' :
                          has(self.key)'
                        message: Exists takes no value, and Equal needs a key
                  runtimeClassName:
                    type: string
                    maxLength: 253
                    description: For clusters where pods with a GPU need a runtime class, such as nvidia.
                  storage:
                    type: object
                    description: The volume on which the pod keeps its state.
                    default: {}
                    properties:
                      size:
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                        maxLength: 32
                        description: Raising it later works only if the storage class can expand volumes.
                        default: 10Gi
                        minimum: 0
                        x-kubernetes-preserve-unknown-fields: true
                      storageClassName:
                        type: string
                        maxLength: 253
                        description: By default, the chart's storageClassName, or else the cluster's default.
                          It has no effect once the volume exists.
                  datasets:
                    type: object
                    minProperties: 1
                    maxProperties: 32
                    description: The data that the silo offers, by the name that jobs use.
                    additionalProperties:
                      type: object
                      required:
                      - claimName
                      properties:
                        claimName:
                          type: string
                          minLength: 1
                          maxLength: 253
                          description: The PersistentVolumeClaim that holds the images. It is mounted
                            read-only.
                        path:
                          type: string
                          maxLength: 1000
                          description: A folder of images or a manifest, relative to the volume's root.
                          default: .
                          x-kubernetes-validations:
                          - rule: '!(''/'' + self + ''/'').contains(''/../'')'
                            message: give a path inside the volume, without '..'
                        columns:
                          type: object
                          maxProperties: 5
                          description: The manifest's own header for any of path, label, patient, magnification
                            and split.
                          default: {}
                          additionalProperties:
                            maxLength: 100
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - enum:
                              - 'a name in quotes: without them, YAML reads no, yes, on, off, n and y
                                as true or false'
                            - not:
                                enum:
                                - true
                                - false
                        labels:
                          type: object
                          description: The job's class for each of the data's label words. An empty class
                            makes those images unlabelled.
                          default: {}
                          additionalProperties:
                            maxLength: 100
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - enum:
                              - 'a name in quotes: without them, YAML reads no, yes, on, off, n and y
                                as true or false'
                            - not:
                                enum:
                                - true
                                - false
              invitation:
                type: object
                required:
                - id
                description: Set by `fedctl silo invite`.
                properties:
                  id:
                    type: string
                    minLength: 1
                    maxLength: 63
                    description: A new value makes the operator issue a new invitation, which voids the
                      last one.
                  validSeconds:
                    type: integer
                    minimum: 1
                    maximum: 7776000
                    description: How long the hospital has to use it.
                    default: 604800
              revoked:
                type: boolean
                description: Refuse every certificate and invitation that the silo has. Set by `fedctl
                  silo revoke`.
                default: false
            default: {}
          status:
            type: object
            description: Whether the silo is enrolled and connected.
            properties:
              reason:
                type: string
                description: Why the phase is what it is, in one word.
              observedGeneration:
                type: integer
                description: The metadata.generation that this status describes.
              conditions:
                type: array
                description: For `kubectl wait`.
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                      description: The question that it answers.
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      description: The answer.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, for people.
                    lastTransitionTime:
                      type: string
                      description: When the answer last changed.
                      format: date-time
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              phase:
                type: string
                enum:
                - Pending
                - Invited
                - Connected
                - Offline
                - Expired
                - Revoked
                description: Connected and Offline silos can be members of new jobs.
              message:
                type: string
                description: What is happening, or who must act.
              connected:
                type: boolean
                description: Whether the agent has a stream open to the hub.
              fingerprint:
                type: string
                description: Of the silo's lasting signing key. Hospitals compare it by another channel.
              invitation:
                type: object
                required:
                - id
                - serial
                - expires
                description: The latest invitation.
                properties:
                  id:
                    type: string
                    description: 'What it was issued for: spec.invitation.id, or a managed silo''s volume.'
                  serial:
                    type: string
                    description: Of its certificate.
                  expires:
                    type: string
                    description: Unless it is used by then.
                    format: date-time
                  usedBy:
                    type: string
                    description: A digest of the keys that it enrolled.
              request:
                type: object
                required:
                - content
                - caller
                description: Passed on by the hub, for the operator to sign.
                properties:
                  content:
                    type: string
                    description: The silo's request, in base64.
                  caller:
                    type: string
                    description: The serial number of the invitation or certificate that it came with.
              certificate:
                type: object
                required:
                - pem
                - serial
                - keyId
                - expires
                description: The latest certificate.
                properties:
                  pem:
                    type: string
                    description: The certificate itself, which is public.
                  serial:
                    type: string
                    description: In hexadecimal.
                  keyId:
                    type: string
                    description: A digest of the keys that it is for.
                  expires:
                    type: string
                    description: The agent renews it half-way there.
                    format: date-time
              previousSerial:
                type: string
                description: Of the certificate before it.
              certificateUsed:
                type: boolean
                description: Whether the silo has shown the latest certificate. Until then the previous
                  one is good.
        x-kubernetes-validations:
        - rule: self.spec.revoked || !oldSelf.spec.revoked || !has(oldSelf.status) || !(has(oldSelf.status.certificate)
            || has(oldSelf.status.invitation))
          message: the operator has not finished revoking this silo. Try again once it is running
          fieldPath: .spec.revoked
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: modelservices.fedsilo.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: fedsilo.dev
  scope: Namespaced
  names:
    kind: ModelService
    plural: modelservices
    singular: modelservice
    categories:
    - fedsilo
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Model
      type: string
      jsonPath: .status.answering
    - name: Wrong
      type: integer
      jsonPath: .status.feedback.wrongAnswers
    - name: Retraining
      type: string
      jsonPath: .status.retraining.job
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: Serves a model, and retrains it on users' feedback.
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 30
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
          spec:
            type: object
            required:
            - model
            description: '`resources` are each model container''s, and `storage` is the portal''s.'
            properties:
              title:
                type: string
                maxLength: 100
                description: What users see the tool as. By default, its name.
                default: ''
              description:
                type: string
                maxLength: 2000
                description: What the tool is for, and which images it takes.
                default: ''
              resources:
                type: object
                description: CPU, memory and GPUs, as for any container.
                default: {}
                properties:
                  requests:
                    type: object
                    description: 'What the scheduler reserves: cpu, memory.'
                    default: &id001 {}
                    additionalProperties:
                      pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                      maxLength: 32
                      minimum: 0
                      x-kubernetes-preserve-unknown-fields: true
                  limits:
                    type: object
                    description: 'The most that the container gets: memory, nvidia.com/gpu.'
                    default: &id002 {}
                    additionalProperties:
                      pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                      maxLength: 32
                      minimum: 0
                      x-kubernetes-preserve-unknown-fields: true
              nodeSelector:
                type: object
                description: Labels that the node must have.
                default: {}
                additionalProperties:
                  type: string
              tolerations:
                type: array
                maxItems: 32
                description: Taints that the pod tolerates.
                default: []
                items:
                  type: object
                  properties:
                    key:
                      type: string
                      description: The taint's key. Empty, with the operator Exists, matches every taint.
                    operator:
                      type: string
                      enum:
                      - Equal
                      - Exists
                      description: Whether the taint's value must match.
                      default: Equal
                    value:
                      type: string
                      description: The taint's value.
                    effect:
                      type: string
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      description: The taint's effect. Empty matches all.
                    tolerationSeconds:
                      type: integer
                      description: How long the pod stays on a node with a NoExecute taint.
                  x-kubernetes-validations:
                  - rule: 'self.operator == ''Exists'' ? !has(self.value) || self.value == '''' : has(self.key)'
                    message: Exists takes no value, and Equal needs a key
              runtimeClassName:
                type: string
                maxLength: 253
                description: For clusters where pods with a GPU need a runtime class, such as nvidia.
              storage:
                type: object
                description: The volume on which the pod keeps its state.
                default: {}
                properties:
                  size:
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                    maxLength: 32
                    description: Raising it later works only if the storage class can expand volumes.
                    default: 10Gi
                    minimum: 0
                    x-kubernetes-preserve-unknown-fields: true
                  storageClassName:
                    type: string
                    maxLength: 253
                    description: By default, the chart's storageClassName, or else the cluster's default.
                      It has no effect once the volume exists.
              model:
                type: object
                required:
                - job
                description: A model in the store.
                properties:
                  job:
                    type: string
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    maxLength: 63
                    description: The job whose model to serve, until retraining gives one that is no worse.
                  version:
                    type: string
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    maxLength: 63
                    description: From `fedctl model list`. By default, that job's newest when the service
                      first finds one.
                  revision:
                    type: integer
                    minimum: 0
                    description: Any change to `model` serves it again. `fedctl service rollback` raises
                      this number.
                    default: 0
              replicas:
                type: integer
                minimum: 1
                maximum: 100
                description: Model containers.
                default: 2
              portal:
                type: object
                description: The user platform.
                default: {}
                properties:
                  keepDays:
                    type: integer
                    minimum: 1
                    maximum: 36500
                    description: A case is deleted this long after it was made, with its answers, feedback
                      and images.
                    default: 90
                  limits:
                    type: object
                    description: What one user may send.
                    default: {}
                    properties:
                      mostImages:
                        type: integer
                        minimum: 1
                        maximum: 32
                        description: In one case or upload.
                        default: 16
                      mostMegabytes:
                        type: integer
                        minimum: 1
                        maximum: 64
                        description: In one request.
                        default: 50
                      requestsPerMinute:
                        type: integer
                        minimum: 1
                        description: For each user.
                        default: 300
                      keptMegabytes:
                        type: integer
                        minimum: 0
                        description: The most that the kept images of one user's cases may take.
                        default: 1000
                  databaseSecret:
                    type: string
                    minLength: 1
                    maxLength: 253
                    description: A Secret whose key `url` holds a postgresql:// URL. By default, SQLite
                      on the volume.
                  tlsSecret:
                    type: string
                    minLength: 1
                    maxLength: 253
                    description: A TLS Secret, with which the portal serves HTTPS itself.
                  proxy:
                    type: object
                    required:
                    - secretName
                    description: An identity proxy that signs users in. Tokens work either way.
                    properties:
                      userHeader:
                        type: string
                        pattern: ^[A-Za-z0-9-]+$
                        description: The header in which the proxy names the user.
                        default: X-Forwarded-Email
                      curators:
                        type: array
                        description: The proxy's users who may upload labelled images.
                        default: []
                        items:
                          type: string
                      secretName:
                        type: string
                        minLength: 1
                        maxLength: 253
                        description: A Secret whose key `secret` holds what the proxy sends as X-Fedsilo-Proxy-Secret.
                  resources:
                    type: object
                    description: The portal's CPU and memory.
                    default: {}
                    properties:
                      requests:
                        type: object
                        description: 'What the scheduler reserves: cpu, memory.'
                        default: *id001
                        additionalProperties:
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                          maxLength: 32
                          minimum: 0
                          x-kubernetes-preserve-unknown-fields: true
                      limits:
                        type: object
                        description: 'The most that the container gets: memory, nvidia.com/gpu.'
                        default: *id002
                        additionalProperties:
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                          maxLength: 32
                          minimum: 0
                          x-kubernetes-preserve-unknown-fields: true
              scheduler:
                type: object
                description: The task scheduler.
                default: {}
                properties:
                  resources:
                    type: object
                    description: The CPU and memory of the scheduler, and of each third party's adapter.
                    default: {}
                    properties:
                      requests:
                        type: object
                        description: 'What the scheduler reserves: cpu, memory.'
                        default: *id001
                        additionalProperties:
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                          maxLength: 32
                          minimum: 0
                          x-kubernetes-preserve-unknown-fields: true
                      limits:
                        type: object
                        description: 'The most that the container gets: memory, nvidia.com/gpu.'
                        default: *id002
                        additionalProperties:
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                          maxLength: 32
                          minimum: 0
                          x-kubernetes-preserve-unknown-fields: true
              thirdParty:
                type: object
                maxProperties: 16
                description: 'Further tools, by name: models on servers that speak the Open Inference
                  Protocol.'
                default: {}
                additionalProperties:
                  type: object
                  required:
                  - url
                  - model
                  - classes
                  - outputKind
                  properties:
                    title:
                      type: string
                      maxLength: 100
                      description: What users see the tool as. By default, its name.
                      default: ''
                    description:
                      type: string
                      maxLength: 2000
                      description: What the tool is for, and which images it takes.
                      default: ''
                    url:
                      type: string
                      pattern: ^https?://[^\s?#@]+$
                      description: A server that speaks the Open Inference Protocol over HTTP. It sees
                        the images.
                    model:
                      type: string
                      pattern: ^\w[\w.-]*$
                      description: The model's name on that server.
                    version:
                      type: string
                      pattern: ^\w[\w.-]*$
                      description: By default, the one that the server chooses.
                    classes:
                      type: array
                      minItems: 2
                      description: In the order of the model's outputs.
                      items:
                        x-kubernetes-int-or-string: true
                        anyOf:
                        - enum:
                          - 'a name in quotes: without them, YAML reads no, yes, on, off, n and y as true
                            or false'
                        - not:
                            enum:
                            - true
                            - false
                    input:
                      type: string
                      description: 'The name of the model''s input: FP32, of shape [1, 3, size, size].'
                      default: images
                    output:
                      type: string
                      description: The name of its output, with a number for each class. By default, the
                        first.
                    outputKind:
                      type: string
                      enum:
                      - logits
                      - probabilities
                      description: What those numbers are.
                    preprocessing:
                      type: object
                      description: How an image becomes the model's input.
                      default: {}
                      properties:
                        size:
                          type: integer
                          minimum: 8
                          maximum: 4096
                          description: The side of the square that the model takes, in pixels.
                          default: 224
                        interpolation:
                          type: string
                          enum:
                          - nearest
                          - bilinear
                          - bicubic
                          - lanczos
                          description: How the image is scaled.
                          default: bicubic
                        cropPct:
                          type: number
                          minimum: 0.1
                          maximum: 1
                          description: The share of the scaled image's side that the model sees.
                          default: 1
                        cropMode:
                          type: string
                          enum:
                          - center
                          - squash
                          - border
                          description: Whether an oblong image is cropped, squeezed or padded to a square.
                          default: center
                        mean:
                          type: array
                          minItems: 3
                          maxItems: 3
                          description: Subtracted from red, green and blue, which run from 0 to 1.
                          default:
                          - 0.485
                          - 0.456
                          - 0.406
                          items:
                            type: number
                        std:
                          type: array
                          minItems: 3
                          maxItems: 3
                          description: What they are then divided by.
                          default:
                          - 0.229
                          - 0.224
                          - 0.225
                          items:
                            type: number
                            minimum: 0
                            exclusiveMinimum: true
                    tokenSecret:
                      type: string
                      minLength: 1
                      maxLength: 253
                      description: A Secret whose key `token` holds a bearer token for that server.
              retraining:
                type: object
                required:
                - template
                description: Without this, feedback is recorded and starts nothing.
                properties:
                  wrongAnswers:
                    type: integer
                    minimum: 1
                    description: Retrain once this many of the served model's answers are newly marked
                      as wrong.
                    default: 20
                  fewestUsers:
                    type: integer
                    minimum: 1
                    description: The marks must come from this many users.
                    default: 2
                  pauseSeconds:
                    type: integer
                    minimum: 0
                    maximum: 315360000
                    description: The least time from the end of one retraining to the start of the next.
                    default: 86400
                  noWorseIn:
                    type: array
                    minItems: 1
                    maxItems: 6
                    description: The test scores in which the new model must reach the served one, on
                      the same patients.
                    default:
                    - balancedAccuracy
                    items:
                      type: string
                      enum:
                      - accuracy
                      - patientAccuracy
                      - balancedAccuracy
                      - auc
                      - f1
                      - kappa
                  template:
                    type: object
                    required:
                    - dataset
                    - classes
                    - model
                    description: A FederatedJob's spec. The operator sets `model.startFrom`, and takes
                      `model.imageSize`, `training.seed`, the held-out shares and `evaluation.targetSensitivity`
                      from the served model's job where they are unset.
                    properties:
                      purpose:
                        type: string
                        maxLength: 2000
                        description: What the model is for, in words that a hospital can approve.
                      dataset:
                        type: string
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        maxLength: 63
                        description: The name under which each silo offers its data.
                      classes:
                        type: array
                        minItems: 2
                        maxItems: 100
                        description: The class names, in the order of the model's outputs.
                        items:
                          minLength: 1
                          maxLength: 100
                          x-kubernetes-int-or-string: true
                          anyOf:
                          - enum:
                            - 'a name in quotes: without them, YAML reads no, yes, on, off, n and y as
                              true or false'
                          - not:
                              enum:
                              - true
                              - false
                      model:
                        type: object
                        required:
                        - name
                        description: The network to train.
                        properties:
                          name:
                            type: string
                            maxLength: 100
                            description: 'A timm architecture, with or without a weights tag: densenet201,
                              resnet50.a1_in1k.'
                          train:
                            type: string
                            enum:
                            - head
                            - lastBlocks
                            - all
                            description: Train only the last layer, on features that are computed once,
                              or that layer and the last blocks, or the whole model. By default head,
                              and all with unlabelled images.
                          lastBlocks:
                            type: integer
                            minimum: 1
                            maximum: 1000
                            description: How many blocks lastBlocks trains, as timm groups the model's
                              layers.
                          batchNorm:
                            type: string
                            enum:
                            - shared
                            - frozen
                            - local
                            description: 'In the trained part. shared: statistics are averaged. frozen:
                              they stay as they start. local: each silo keeps its own layers, and the
                              released model has their mean. The default depends on the strategy.'
                          dropout:
                            type: number
                            minimum: 0
                            description: 'The chance that training drops an input of the last layer. Not
                              for train: head.'
                          imageSize:
                            type: integer
                            minimum: 32
                            maximum: 1024
                            description: The side of the square that images are resized to. By default,
                              the weights' own.
                          weights:
                            type: string
                            enum:
                            - pretrained
                            - relayed
                            - random
                            description: 'Where training starts. pretrained: each silo loads its own copy
                              of timm''s weights. relayed: the aggregator sends its copy, for hospitals
                              with no route to a model hub. random: the aggregator sends untrained weights.'
                          startFrom:
                            type: string
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            maxLength: 63
                            description: Start from the model of this earlier job instead. It must have
                              the same architecture and classes. The aggregator sends it to the silos,
                              and it is scored beside the new model.
                      strategy:
                        type: object
                        description: How the silos' updates become one model.
                        properties:
                          name:
                            type: string
                            maxLength: 100
                            description: 'closed-form, fedsgd, fedavg, fedprox, fedadam or scaffold. With
                              unlabelled images: semi-supervised, self-training, fedirm or imfed-semi.
                              A name with a dot, such as mylab.median, is one that the hospitals have
                              installed. By default fedsgd with privacy, else fedavg if the job sets rounds,
                              localEpochs or learningRate, else closed-form for train: head, else fedsgd.'
                          closedFormStart:
                            type: boolean
                            description: Spend the first round on the closed-form last layer, and train
                              on from there.
                          shrinkage:
                            type: number
                            minimum: 0.001
                            maximum: 0.99
                            description: 'For the closed form: how far the features'' covariance is pulled
                              towards a sphere. By default, the further the fewer images there are for
                              each feature.'
                          proximity:
                            type: number
                            minimum: 0
                            maximum: 1000
                            description: 'For fedprox: the weight, mu, of the pull towards the shared
                              model.'
                          serverLearningRate:
                            type: number
                            maximum: 10
                            description: 'For fedadam: the rate of the Adam step that silos take on the
                              mean change. The default depends on model.train.'
                            minimum: 0
                            exclusiveMinimum: true
                          semiSupervised:
                            type: object
                            description: 'For semi-supervised: its method, and the parts of the paper''s.'
                            properties:
                              method:
                                type: string
                                enum:
                                - self-training
                                - paper
                                description: With self-training, the job is shown and approved under that
                                  strategy's name. paper is ReMixMatch with a stable selector and a balancing
                                  head, which the fields below are for.
                              remixMatch:
                                type: boolean
                                description: Use ReMixMatch's pseudo-labels and MixUp. Without it, labelled
                                  images are not mixed.
                              rotation:
                                type: boolean
                                description: Also learn to tell by how much an unlabelled image was turned.
                              balancingHead:
                                type: boolean
                                description: Make the predictions with a second head, whose loss masks
                                  the common classes.
                              labelledMask:
                                type: boolean
                                description: The balancing head drops labelled images of common classes
                                  at random.
                              unlabelledMask:
                                type: boolean
                                description: The same for unlabelled images, more so as the rounds go
                                  on.
                              confidence:
                                type: number
                                minimum: 0
                                maximum: 1
                                description: The balancing head learns from an unlabelled image only if
                                  it is this sure of its class.
                              stableShare:
                                type: number
                                maximum: 1
                                description: The share of a batch that the stable selector keeps for pseudo-labels.
                                  1 turns it off.
                                minimum: 0
                                exclusiveMinimum: true
                              perturbation:
                                type: number
                                maximum: 1000
                                description: The length of the selector's adversarial step, in the model's
                                  normalised input.
                                minimum: 0
                                exclusiveMinimum: true
                              alignment:
                                type: string
                                enum:
                                - prior
                                - inverse
                                - none
                                description: 'What pseudo-labels'' mix of classes is pulled towards: that
                                  of the labelled images, its inverse, or nothing.'
                              strongViews:
                                type: integer
                                minimum: 1
                                maximum: 8
                                description: RandAugment views of each unlabelled image in a step.
                          selfTraining:
                            type: object
                            description: For self-training.
                            properties:
                              stages:
                                type: integer
                                minimum: 2
                                maximum: 1000
                                description: The rounds fall into this many. Each starts by guessing the
                                  unlabelled images anew, except the first if there was no warm-up.
                              temperature:
                                type: number
                                minimum: 0.1
                                maximum: 100
                                description: Softens the pseudo-labels.
                          options:
                            type: object
                            maxProperties: 32
                            description: Numbers for a strategy that the hospitals have installed.
                            additionalProperties:
                              type: number
                      rounds:
                        type: integer
                        minimum: 0
                        maximum: 10000
                        description: How many times the silos train and sum. 0 only scores the model that
                          model.startFrom names. The default depends on the strategy.
                      training:
                        type: object
                        description: What each silo does in a round.
                        properties:
                          localEpochs:
                            type: number
                            minimum: 0.0001
                            maximum: 1000
                            description: Passes over its own images that each silo makes in a round. It
                              may be a fraction. The default depends on the strategy.
                          batchSize:
                            type: integer
                            minimum: 2
                            maximum: 4096
                            description: Images that go through the model together. Except in fedsgd,
                              each batch is one step.
                          optimiser:
                            type: string
                            enum:
                            - adam
                            - sgd
                            description: Of a silo's own steps. The default depends on the strategy.
                          adamBeta2:
                            type: number
                            minimum: 0.5
                            description: How slowly Adam forgets its second moment, in a silo's own steps.
                          learningRate:
                            type: number
                            maximum: 10
                            description: The highest rate of the schedule. The default depends on the
                              strategy.
                            minimum: 0
                            exclusiveMinimum: true
                          lastLayerFactor:
                            type: number
                            maximum: 1000
                            description: How many times faster than the rest the last layer learns. The
                              default depends on the strategy.
                            minimum: 0
                            exclusiveMinimum: true
                          schedule:
                            type: string
                            enum:
                            - constant
                            - cosine
                            description: cosine rises for a tenth of the rounds, then falls to nothing.
                              The default depends on the strategy.
                          weightDecay:
                            type: number
                            minimum: 0
                            maximum: 10
                            description: Of matrices and kernels, apart from the gradient with adam. The
                              default depends on the strategy.
                          classBalance:
                            type: boolean
                            description: Make every class count alike, however rare. The model's probabilities
                              then assume that the classes are equally common.
                          oversampling:
                            type: number
                            minimum: 0
                            maximum: 1
                            description: 'With classBalance, an image is drawn in proportion to its class''s
                              size to the power of minus this. By default 0.5, and 0 for train: head or
                              with privacy.'
                          augment:
                            type: array
                            maxItems: 4
                            description: 'Random changes to training images. flips includes right-angle
                              turns, and stain is for H&E slides. By default flips, shift and colour.
                              Not for train: head.'
                            items:
                              type: string
                              enum:
                              - flips
                              - shift
                              - colour
                              - stain
                          views:
                            type: integer
                            minimum: 1
                            maximum: 8
                            description: 'For a frozen backbone: how many of an image''s 8 turns and flips
                              get features.'
                          seed:
                            type: integer
                            minimum: 0
                            maximum: 2147483647
                            description: Fixes splits, the order of images and random starting weights.
                              Keys never come from it.
                      evaluation:
                        type: object
                        description: What is held out for scoring. A split that the data itself names
                          takes precedence.
                        properties:
                          validationShare:
                            type: number
                            minimum: 0
                            maximum: 0.4
                            description: The share of patients held out to score each round and keep the
                              best.
                          testShare:
                            type: number
                            minimum: 0
                            maximum: 0.5
                            description: The share of patients held out for the final scores.
                          testOnAll:
                            type: boolean
                            description: 'With rounds: 0, score every labelled patient. For hospitals
                              that the model never saw.'
                          everyRounds:
                            type: integer
                            minimum: 1
                            maximum: 10000
                            description: Validate after every so many rounds, and after the last. The
                              default depends on the strategy.
                          patience:
                            type: integer
                            minimum: 1
                            maximum: 10000
                            description: Stop once this many rounds have passed since the best one on
                              validation.
                          calibrate:
                            type: boolean
                            description: Scale the final model's last layer so that its probabilities
                              fit the validation patients.
                          targetSensitivity:
                            type: object
                            required:
                            - className
                            - atLeast
                            description: Choose, on validation patients, the threshold at which the model
                              answers one class.
                            properties:
                              className:
                                type: string
                                minLength: 1
                                maxLength: 100
                                description: The class that must not be missed.
                              atLeast:
                                type: number
                                maximum: 1
                                description: The share of its validation images that the threshold must
                                  find.
                                minimum: 0
                                exclusiveMinimum: true
                          magnifications:
                            type: array
                            maxItems: 8
                            description: Magnifications that also get test scores of their own, where
                              the data names them.
                            items:
                              type: integer
                              minimum: 1
                              maximum: 10000
                          fewestPatients:
                            type: integer
                            minimum: 1
                            maximum: 1000
                            description: Pooled scores of a class or magnification with fewer patients
                              are withheld from the coordinator.
                      coordinatorSet:
                        type: object
                        description: Use the coordinator's own labelled images, which are at coordinatorData.
                        properties:
                          shareable:
                            type: boolean
                            description: The coordinator may give these images, with their labels, to
                              every silo. Only for a strategy that uses unlabelled images.
                          warmUpEpochs:
                            type: integer
                            minimum: 0
                            maximum: 10000
                            description: The aggregator trains the starting model on them for this long.
                              By default 30, and 0 for self-training.
                      privacy:
                        type: object
                        required:
                        - epsilon
                        description: Train with differential privacy.
                        properties:
                          epsilon:
                            type: number
                            minimum: 0.1
                            maximum: 100
                            description: What the whole job may spend at each silo.
                          delta:
                            type: number
                            minimum: 1.0e-09
                            maximum: 0.01
                            description: The chance that the bound fails. Keep it well below one over
                              the number of patients.
                          unit:
                            type: string
                            enum:
                            - patient
                            - image
                            description: 'What the noise hides: all of a patient''s images, or only any
                              one image.'
                          clipNorm:
                            type: number
                            minimum: 0.001
                            maximum: 1000
                            description: 'The greatest length of one unit''s gradient. For fedsgd with
                              train: head, it is in lengths of a typical image''s centred features.'
                          steps:
                            type: integer
                            minimum: 1
                            maximum: 1000
                            description: Noisy gradients in a round. Each draws a unit with the chance
                              training.localEpochs over this. By default 1 for fedsgd, and otherwise 10
                              for each local epoch.
                      secureSum:
                        type: object
                        description: The encrypted sum's threshold and limits.
                        properties:
                          threshold:
                            type: integer
                            minimum: 1
                            maximum: 128
                            description: 'How many of the N silos must take part in each sum: a majority,
                              and at least 3. By default floor(2N/3) + 1. A lower one survives more drop-outs
                              and fewer colluders.'
                          allowFewSilos:
                            type: boolean
                            description: Allow a job of one or two silos, whose sums hide little or nothing.
                              Likewise for a strategy that sums labelled or unlabelled images apart, when
                              only one or two silos have them.
                          updateBound:
                            type: number
                            minimum: 0.0009765625
                            maximum: 1048576
                            description: The most that a weight may change in one round. A silo that exceeds
                              it sits the round out. The error of the average grows in proportion.
                          stepTimeoutSeconds:
                            type: integer
                            minimum: 1
                            maximum: 604800
                            description: How long a round waits for slow silos. After that it goes on
                              if enough have finished.
                      release:
                        type: string
                        enum:
                        - final
                        - everyRound
                        description: Whether the coordinator gets only the final model, or the model after
                          every round.
                      silos:
                        type: object
                        description: Who takes part. The members are fixed when the job starts. `fedctl
                          simulate` takes its silos from the command line instead.
                        properties:
                          selector:
                            type: object
                            description: Which Silo resources take part. By default, all in the job's
                              namespace.
                            properties:
                              matchLabels:
                                type: object
                                maxProperties: 32
                                description: Labels that must all be there, with these values.
                                additionalProperties:
                                  type: string
                                  maxLength: 63
                              matchExpressions:
                                type: array
                                maxItems: 32
                                description: Requirements that must all hold.
                                items:
                                  type: object
                                  required:
                                  - key
                                  - operator
                                  properties:
                                    key:
                                      type: string
                                      maxLength: 317
                                      description: The label's name.
                                    operator:
                                      type: string
                                      enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                      description: How the label relates to the values.
                                    values:
                                      type: array
                                      maxItems: 128
                                      description: For In and NotIn.
                                      items:
                                        type: string
                                        maxLength: 63
                      aggregator:
                        type: object
                        description: Where the job's aggregator runs.
                        properties:
                          resources:
                            type: object
                            description: CPU, memory and GPUs, as for any container.
                            properties:
                              requests:
                                type: object
                                description: 'What the scheduler reserves: cpu, memory.'
                                additionalProperties:
                                  pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                                  maxLength: 32
                                  minimum: 0
                                  x-kubernetes-preserve-unknown-fields: true
                              limits:
                                type: object
                                description: 'The most that the container gets: memory, nvidia.com/gpu.'
                                additionalProperties:
                                  pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                                  maxLength: 32
                                  minimum: 0
                                  x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            type: object
                            description: Labels that the node must have.
                            additionalProperties:
                              type: string
                          tolerations:
                            type: array
                            maxItems: 32
                            description: Taints that the pod tolerates.
                            items:
                              type: object
                              properties:
                                key:
                                  type: string
                                  description: The taint's key. Empty, with the operator Exists, matches
                                    every taint.
                                operator:
                                  type: string
                                  enum:
                                  - Equal
                                  - Exists
                                  description: Whether the taint's value must match.
                                value:
                                  type: string
                                  description: The taint's value.
                                effect:
                                  type: string
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  description: The taint's effect. Empty matches all.
                                tolerationSeconds:
                                  type: integer
                                  description: How long the pod stays on a node with a NoExecute taint.
                          runtimeClassName:
                            type: string
                            maxLength: 253
                            description: For clusters where pods with a GPU need a runtime class, such
                              as nvidia.
                          storage:
                            type: object
                            description: The volume on which the pod keeps its state.
                            properties:
                              size:
                                pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$
                                maxLength: 32
                                description: Raising it later works only if the storage class can expand
                                  volumes.
                                minimum: 0
                                x-kubernetes-preserve-unknown-fields: true
                              storageClassName:
                                type: string
                                maxLength: 253
                                description: By default, the chart's storageClassName, or else the cluster's
                                  default. It has no effect once the volume exists.
                      coordinatorData:
                        type: object
                        required:
                        - claimName
                        description: Where the images of coordinatorSet are. The aggregator mounts the
                          volume. `fedctl simulate` takes them from --labelled or --coordinator-data instead.
                        properties:
                          claimName:
                            type: string
                            minLength: 1
                            maxLength: 253
                            description: The PersistentVolumeClaim that holds the images. It is mounted
                              read-only.
                          path:
                            type: string
                            maxLength: 1000
                            description: A folder of images or a manifest, relative to the volume's root.
                            x-kubernetes-validations:
                            - rule: '!(''/'' + self + ''/'').contains(''/../'')'
                              message: give a path inside the volume, without '..'
                          columns:
                            type: object
                            maxProperties: 5
                            description: The manifest's own header for any of path, label, patient, magnification
                              and split.
                            additionalProperties:
                              maxLength: 100
                              x-kubernetes-int-or-string: true
                              anyOf:
                              - enum:
                                - 'a name in quotes: without them, YAML reads no, yes, on, off, n and
                                  y as true or false'
                              - not:
                                  enum:
                                  - true
                                  - false
                          labels:
                            type: object
                            description: The job's class for each of the data's label words. An empty
                              class makes those images unlabelled.
                            additionalProperties:
                              maxLength: 100
                              x-kubernetes-int-or-string: true
                              anyOf:
                              - enum:
                                - 'a name in quotes: without them, YAML reads no, yes, on, off, n and
                                  y as true or false'
                              - not:
                                  enum:
                                  - true
                                  - false
                      suspend:
                        type: boolean
                        description: Stop the aggregator and keep its progress. The job goes on when this
                          is false again.
                      ttlSecondsAfterFinished:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                        description: Delete the job this long after it ends. Its model stays in the store.
          status:
            type: object
            description: What is served, and how retraining stands.
            properties:
              reason:
                type: string
                description: Why the phase is what it is, in one word.
              observedGeneration:
                type: integer
                description: The metadata.generation that this status describes.
              conditions:
                type: array
                description: For `kubectl wait`.
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                      description: The question that it answers.
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      description: The answer.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, for people.
                    lastTransitionTime:
                      type: string
                      description: When the answer last changed.
                      format: date-time
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              phase:
                type: string
                enum:
                - Pending
                - Serving
                - Degraded
                description: Degraded means that it has served, and now some part is amiss.
              message:
                type: string
                description: What is happening, or what is amiss.
              model:
                type: string
                description: The model to serve, as JOB/VERSION.
              answering:
                type: string
                description: The model that the portal's answers come from. It follows `model` once that
                  is loaded.
              earlierModels:
                type: array
                description: Those that a rollback goes back through, the next one last.
                items:
                  type: string
              chosen:
                type: object
                required:
                - job
                description: The spec.model that `model` is, or descends from.
                properties:
                  job:
                    type: string
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    maxLength: 63
                    description: The job whose model to serve, until retraining gives one that is no worse.
                  version:
                    type: string
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    maxLength: 63
                    description: From `fedctl model list`. By default, that job's newest when the service
                      first finds one.
                  revision:
                    type: integer
                    minimum: 0
                    description: Any change to `model` serves it again. `fedctl service rollback` raises
                      this number.
              feedback:
                type: object
                description: Towards the next retraining.
                properties:
                  wrongAnswers:
                    type: integer
                    description: Marks on the served model that have not led to a retraining yet.
                  users:
                    type: integer
                    description: How many users made them.
                  since:
                    type: string
                    description: The last mark that did lead to one, by the portal's clock.
              retraining:
                type: object
                required:
                - job
                - startModel
                description: The one under way.
                properties:
                  job:
                    type: string
                    description: The FederatedJob.
                  startModel:
                    type: string
                    description: The model that it starts from.
              retrainings:
                type: integer
                description: How many have been started.
              history:
                type: array
                description: The last ten that ended, oldest first.
                items:
                  type: object
                  required:
                  - job
                  - startModel
                  - outcome
                  - message
                  - time
                  properties:
                    job:
                      type: string
                      description: The FederatedJob.
                    startModel:
                      type: string
                      description: The model that it starts from.
                    outcome:
                      type: string
                      enum:
                      - Promoted
                      - Worse
                      - Unproven
                      - Superseded
                      - NoModel
                      description: What became of it.
                    message:
                      type: string
                      description: Why, with both models' scores.
                    model:
                      type: string
                      description: Its model in the store, served or not.
                    time:
                      type: string
                      description: When that was decided.
                      format: date-time
        x-kubernetes-validations:
        - rule: self.spec.thirdParty.all(n, size(n) <= 18 && n != self.metadata.name)
          message: name each tool in at most 18 characters, and not as the service is
          fieldPath: .spec.thirdParty
{{- end }}
