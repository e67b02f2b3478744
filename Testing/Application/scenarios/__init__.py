"""What users do, written once. Testing/Slicer runs these in the test host, and test_application.py in Slicer.

A scenario is one or more sessions, with a restart of Slicer in between. Each session is a function that takes a
`user.PanelUser` at an empty scene, and a `ScenarioData`.
"""

from Application.scenarios import editing, exchange, identity, planning, stored_scenes, study, workflows

_SINGLE_SESSION_SCENARIOS = (
    workflows.follow_the_tutorial,
    workflows.check_that_the_panel_fits,
    workflows.change_views_and_restore_the_layout,
    identity.keep_two_patients_apart,
    identity.reject_the_mask_of_another_patient,
    identity.keep_plans_ids_and_reports_of_two_patients_apart,
    editing.follow_and_undo_manual_edits,
    editing.preserve_manual_edits_through_corrections,
    editing.check_dragged_ostia,
    editing.reflect_a_shape,
    planning.drag_a_line_off_its_loop_and_undo,
    planning.mark_results_outdated_by_their_settings,
    planning.add_fibrosis_to_an_edited_plan,
    study.cancel_without_leaving_files,
    study.review_a_study_and_overrule_a_doubt,
    study.build_from_an_outline_edited_after_adding,
    study.compare_groups,
    exchange.import_dicom_and_export_for_simulation,
    exchange.close_scar_gaps_and_compare_scar,
    exchange.measure_an_appendage_for_closure,
    stored_scenes.open_a_format_0_scene,
    stored_scenes.open_a_format_1_scene,
)

# The sessions of each scenario, by name.
SCENARIOS = {session.__name__: (session,) for session in _SINGLE_SESSION_SCENARIOS} | {
    "measure_the_ostium_error_across_a_restart": (workflows.annotate_scans_and_save, workflows.reopen_and_build),
    "keep_unmeasured_surface_grey_across_a_restart": (
        stored_scenes.map_voltage_and_save,
        stored_scenes.reopen_voltage_map,
    ),
}
