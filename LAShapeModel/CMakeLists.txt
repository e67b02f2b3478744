set(MODULE_NAME LAShapeModel)

# Slicer silently omits any file that is not listed, so every file of the module's directories is globbed.
file(GLOB_RECURSE MODULE_FILES RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
  LAShapeModelLib/*
  lashape/*
  Resources/*
  )
list(FILTER MODULE_FILES EXCLUDE REGEX "__pycache__")
set(MODULE_PYTHON_SCRIPTS ${MODULE_NAME}.py ${MODULE_FILES})
list(FILTER MODULE_PYTHON_SCRIPTS INCLUDE REGEX "[.]py$")
set(MODULE_PYTHON_RESOURCES ${MODULE_FILES})
list(FILTER MODULE_PYTHON_RESOURCES EXCLUDE REGEX "[.]py$")

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
