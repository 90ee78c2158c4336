# The tests of Kubernetes' test/integration/scheduler that muster does not pass, and why.
#
# kind is one of:
#   gap          muster should pass, and does not yet
#   deliberate   muster means to do otherwise
#   internals    the test reads or drives a part of kube-scheduler that muster replaces
#   unsuitable   the test cannot be run here on either scheduler
#
# A test is a suite and a name as go test prints it. A name covers its subtests, and * matches anything but a /.
#   fails        is run, and must fail
#   failsSlowly  fails only by waiting out timeouts, many minutes of them. It is run with -slow, and must fail then
#   notRun       is never run

- kind: deliberate
  reason: muster plans a gang's preemption itself, and calls no PodGroupPostFilter plugin, which could evict for the same gang.
  fails:
  - podgroup TestPodGroupPostFilterIteration
  - preemption/podgroup TestPodGroupCycleStatePreserved

- kind: deliberate
  reason: >-
    The alpha gate SchedulerPreQueueingHints has no effect. A plugin's hint is asked about every pod that the plugin
    refused, not only those that its PreQueueingHintFn names.
  fails:
  - prequeueinghint TestPreQueueingHintNarrowsPodSet/feature_enabled:*

- kind: deliberate
  reason: >-
    Filters run once more on the planned node, as the pod enters kube-scheduler's cycle. These tests count the calls, or
    have a filter that passes only its first call.
  fails:
  - plugins TestFilterPlugin/do_not_fail_filter_plugin
  - plugins TestPostFilterPlugin/Filter_passed_and_Score_success
  - plugins TestPreemptWithPermitPlugin/deleting_a_waiting_pod_*
  failsSlowly:
  - preemption TestPreemption/basic_pod_preemption_with_*

- kind: deliberate
  reason: PreEnqueue plugins are asked again before each attempt, in case a gate has closed. The test counts the calls.
  fails:
  - plugins TestPreEnqueuePluginEventsToRegister

- kind: deliberate
  reason: muster orders pods itself, and refuses a queueSort plugin other than PrioritySort.
  fails:
  - nominated_node_name TestSchedulerRestartWithNominatedNode
  - plugins TestQueueSortPlugin

- kind: deliberate
  reason: >-
    There is no back-off for work that did not fit. The test needs a preemptor to stay in back-off after its victim has
    gone, and muster binds it. The first case ends the test, so the others are not reached.
  fails:
  - eventhandler TestUpdateNominatedNodeName

- kind: deliberate
  reason: The alpha gate InPlacePodVerticalScalingSchedulerPreemption has no effect.
  fails:
  - preemption TestDeferredResizeNodePreemptionPolicy
  - preemption TestDeferredResizePodPreemption
  - preemption TestDeferredResizeQueueingHandlers
  - preemption TestDeferredResizeQueueingHints

- kind: deliberate
  reason: >-
    The alpha CompositePodGroup is not implemented. A PodGroup that has a parent waits, and is not marked Unschedulable.
    As a victim, it is evicted without regard to the parent's other groups.
  failsSlowly:
  - podgroup TestCPGQueueing
  - podgroup TestCPGScheduling
  - podgroup/topology_aware_scheduling TestCPGTopologyAwareScheduling/3-level_*
  - podgroup/topology_aware_scheduling TestCPGTopologyAwareScheduling/parent_CPG_and_*
  - podgroup/topology_aware_scheduling TestCPGTopologyAwareScheduling/parent_CPG_has_topology_constraints,_children_*
  - podgroup/topology_aware_scheduling TestCPGTopologyAwareSchedulingWorkloadAwarePreemption
  - preemption TestPreemption/*CPG*
  - preemption/podgroup TestCompositePodGroupPreemption/3-Level_Nested_CPG_*
  - preemption/podgroup TestCompositePodGroupPreemption/Binding_first_*
  - preemption/podgroup TestCompositePodGroupPreemption/CPG_Gang_scheduling:*
  - preemption/podgroup TestCompositePodGroupPreemption/CPG_Missing_Parent_Reference_Fallback
  - preemption/podgroup TestCompositePodGroupPreemption/CPG_Partial_Preemption
  - preemption/podgroup TestCompositePodGroupPreemption/CPG_PreemptionPolicy_*
  - preemption/podgroup TestCompositePodGroupPreemption/CPG_Victim_*_DisruptionModeAll
  - preemption/podgroup TestCompositePodGroupPreemption/CPG_with_*
  - preemption/podgroup TestCompositePodGroupPreemption/Reserve_plugins_*

- kind: deliberate
  reason: A gang that a victim would leave below its minimum is evicted whole, also if its disruptionMode is single.
  fails:
  - preemption/podgroup TestCompositePodGroupPreemption/CPG_Victim_*_DisruptionModeSingle

- kind: deliberate
  reason: >-
    The cheapest victims are evicted, whatever the nodes score. muster evicts one pod where the first test expects two, a
    pod of lower priority than the second expects, and in the third an equal pod in another rack.
  fails:
  - podgroup/topology_aware_scheduling TestTopologyAwareSchedulingWithGangPolicy/gang_uses_pod_group_preemption_when_*
  - preemption/podgroup TestPodGroupPreemption/Partial_Preemption_with_basic_policy
  - podgroup/topology_aware_scheduling TestTopologyAwareSchedulingWithGangPolicy/gang_uses_preemption_*_with_pre-existing_pods_*

- kind: deliberate
  reason: >-
    A gang takes the domain with the least room that fits it, and PlacementScore plugins are not asked. Two racks have the
    same room here, and the test expects the one that is fuller by share.
  fails:
  - podgroup/topology_aware_scheduling TestTopologyAwareSchedulingWithGangPolicy/gang_schedules_*_highest_allocation_*_with_pre-existing_pods_*

- kind: internals
  reason: >-
    The test looks for kube-scheduler's own words in an event ("Preempted by podgroup") or in a PodGroup's condition. muster
    evicts the expected pods, and says so in other words.
  fails:
  - podgroup TestWorkloadAwarePreemptionInvocation
  - preemption/podgroup TestCompositePodGroupPreemption/CPG_Tie-Breaking:*
  - preemption/podgroup TestPodGroupPreemption/*_do_not_reprieve_victim_pod_group_of_lower_priority
  - preemption/podgroup TestPodGroupPreemption/Full_PodGroup_Preemption*
  - preemption/podgroup TestPodGroupPreemption/Gang_scheduling:_preemption_with_*
  - preemption/podgroup TestPodGroupPreemption/Multi-node_Preemption
  - preemption/podgroup TestPodGroupPreemption/PDB_Violation_Handling_(Reprieve)
  - preemption/podgroup TestPodGroupPreemption/Partial_Preemption
  - preemption/podgroup TestPodGroupPreemption/PodGroup_with_*_policy_performs_preemption,*
  - preemption/podgroup TestPodGroupPreemption/Preempt_the_whole_*
  - preemption/podgroup TestPodGroupPreemption/Priority-based_Victim_Selection
  - preemption/podgroup TestPodGroupPreemption/Reserve_plugins_*
  - preemption/podgroup TestPodGroupPreemptionStatus

- kind: internals
  reason: The test waits to see its pods in kube-scheduler's queue, which stays empty under muster.
  fails:
  - podgroup/queueing TestPodGroupRequeueRemainingOnSchedulingSuccess
  - podgroup/queueing TestPodGroupSequentialQueueing
  - preemption/podgroup TestPodGroupPreemption/*_preempt_a_pod_group_victim_but_*
  - preemption/podgroup TestPodGroupPreemption/*_schedule_as_many_pods_as_possible_*
  - preemption/podgroup TestPodGroupPreemption/Binding_first_*
  - preemption/podgroup TestPodGroupPreemption/Topology-Aware_Preemption:*
  - queueing TestCustomResourceEnqueue
  - queueing TestSchedulingGates
  failsSlowly:
  - nominated_node_name TestPreemptionAndNominatedNodeNameScenarios
  - podgroup TestPodGroupScheduling/*_waits_for_pod_group,*
  - podgroup TestPodGroupScheduling/gang_pods_are_unschedulable_due_to_lack_of_quorum,*
  - podgroup TestPodGroupScheduling/gang_waits_for_quorum_*
  - podgroup/queueing TestPodGroupQueueing/*_end_up_in_incompletePodGroupPods
  - podgroup/queueing TestPodGroupQueueing/*_in_active_queue_becomes_gated_*
  - podgroup/queueing TestPodGroupQueueing/Gang_*_fails_PreBind_while_other_is_unschedulable,*
  - podgroup/queueing TestPodGroupQueueing/Single_gated_pod_*
  - preemption TestAsyncPreemption
  - preemption TestInterPodAffinityPreemption
  - queueing TestCoreResourceEnqueue

- kind: internals
  reason: >-
    The test reads the counter of kube-scheduler's opportunistic batching, which muster's own memory of each shape
    replaces. It casts the profile to get at it, and panics.
  notRun:
  - batch TestBatchScenarios

- kind: unsuitable
  reason: The test connects to 127.0.0.2, where it has started nothing, and counts on nobody else listening there.
  notRun:
  - serving TestEndpointHandlers//readyz_with_broken_apiserver
